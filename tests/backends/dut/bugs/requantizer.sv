// A requantizer alone, on valid-only ports.
module requantizer (
  input  logic        clk_i, rst_ni, valid_i,
  input  logic [31:0] sum_i, multiplier_i,
  input  logic [4:0]  shift_i,
  input  logic [7:0]  zero_i,
  output logic        valid_o,
  output logic [7:0]  value_o
);
  `include "common.svh"
  logic [7:0] zero_q;
  always @(posedge clk_i) begin
    zero_q  <= zero_i;
    value_o <= requantize(sum_i, bug == 1 ? multiplier_i & ~32'hff : multiplier_i, bug == 2 ? shift_i & 15 : shift_i,
                          int'($signed(bug == 3 ? zero_q : zero_i)), bug);
    valid_o <= rst_ni && (valid_i || (bug == 4 && valid_o && sum_i[0]));
  end
endmodule
