// Gives out a beat's sums with their biases as little-endian int32, Beat bytes in each of four
// cycles. bytes_o follows the inputs by two cycles.
module bt_raw_sums #(
  parameter int unsigned Beat    = 1,
  parameter int unsigned SumBits = 32
) (
  input  logic                         clk_i,
  input  logic [1:0]                   quarter_i,
  input  logic [Beat-1:0][SumBits-1:0] sums_i,
  input  logic [Beat-1:0][SumBits-1:0] biases_i,
  output logic [Beat-1:0][7:0]         bytes_o
);
  logic [32*Beat-1:0] words;
  logic [1:0]         quarter_q;

  for (genvar n = 0; n < Beat; n++) begin : gen_lane
    logic signed [SumBits-1:0] biased_q;
    always_ff @(posedge clk_i) biased_q <= sums_i[n] + biases_i[n];
    assign words[32*n+:32] = 32'(biased_q);
  end

  always_ff @(posedge clk_i) begin
    quarter_q <= quarter_i;
    bytes_o   <= words[8*Beat*quarter_q+:8*Beat];
  end
endmodule
