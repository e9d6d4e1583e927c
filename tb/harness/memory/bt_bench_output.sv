// The output tensor, and how often each element was written (up to 255), for the scoreboard.
module bt_bench_output #(
  parameter int unsigned AddressBits = 1
) (
  input logic                   clk_i,
  input logic                   write_i,
  input logic [AddressBits-1:0] address_i,
  input logic [7:0]             byte_i
);
  logic [7:0] data  [2**AddressBits] /*verilator public_flat_rd*/;
  logic [7:0] writes[2**AddressBits] /*verilator public_flat_rw*/;

  always_ff @(posedge clk_i) begin
    if (write_i) begin
      data[address_i] <= byte_i;
      if (writes[address_i] != '1) writes[address_i] <= writes[address_i] + 8'd1;
    end
  end
endmodule
