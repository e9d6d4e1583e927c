// The input tensor, read with one cycle of delay. While not enabled it gives noise, so that a
// design which reads outside a run computes wrong values.
module bt_bench_input #(
  parameter int unsigned AddressBits = 1
) (
  input  logic                   clk_i,
  input  logic                   enable_i,
  input  logic [AddressBits-1:0] address_i,
  output logic [7:0]             byte_o
);
  logic [7:0] data[2**AddressBits] /*verilator public_flat_rw*/;

  always_ff @(posedge clk_i) begin
    if (enable_i) byte_o <= data[address_i];
    else byte_o <= 8'($urandom);
  end
endmodule
