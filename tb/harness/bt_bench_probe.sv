// Records every byte that a design's requantizers output, and so every tensor it computes.
module bt_bench_probe #(
  parameter int unsigned Lanes = 1
) (
  input logic                  clk_i,
  input logic [Lanes-1:0]      mask_i,
  input logic [Lanes-1:0][7:0] bytes_i
);
  import "DPI-C" function void bt_record(input byte value);

  always @(posedge clk_i) begin
    if (mask_i != '0) for (int n = 0; n < Lanes; n++) if (mask_i[n]) bt_record(bytes_i[n]);
  end
endmodule
