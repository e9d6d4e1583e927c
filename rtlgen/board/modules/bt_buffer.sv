// A kernel's input or output memory. Its one port is the host's while selected_i is high.
// byte_o follows its address by one cycle.
module bt_buffer
  import bt_pkg::*;
#(
  parameter  int unsigned Bytes    = 1,
  localparam int unsigned AddrBits = index_bits(Bytes)
) (
  input  logic                clk_i,
  input  host_t               host_i,
  input  logic                selected_i,
  input  logic [AddrBits-1:0] address_i,
  input  logic                write_i,
  input  logic [7:0]          byte_i,
  output logic [7:0]          byte_o
);
  logic unused_host;
  assign unused_host = ^host_i;

  logic [7:0]          cells[Bytes];
  logic [AddrBits-1:0] address;

  assign address = selected_i ? host_i.word[AddrBits-1:0] : address_i;

  always_ff @(posedge clk_i) begin
    if (selected_i ? host_i.write : write_i) cells[address] <= selected_i ? host_i.data[7:0] : byte_i;
    else byte_o <= cells[address];
  end
endmodule
