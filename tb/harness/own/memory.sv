// Gives a user's design the kernel ports. The macros are defined in front of this text.
module bt_own (
  input  logic        clk,
  input  logic        rst,
  input  logic        start,
  output logic        done,
  output logic [31:0] x_addr,
  input  logic [7:0]  x_dout,
  output logic [31:0] y_addr,
  output logic        y_we,
  output logic [7:0]  y_din
);
  logic [`BT_X_ADDR_BITS-1:0] own_x_addr;
  logic [`BT_Y_ADDR_BITS-1:0] own_y_addr;

  `BT_OWN

  assign x_addr = 32'(own_x_addr);
  assign y_addr = 32'(own_y_addr);
endmodule
