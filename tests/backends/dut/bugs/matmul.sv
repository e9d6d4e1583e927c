// A 2x3 by 3x2 product on array ports.
module matmul (
  input  logic               clk, rst, start,
  output logic               done,
  input  logic signed [7:0]  a[0:5],
  input  logic [5:0][7:0]    b,
  output logic signed [17:0] c[0:3]
);
  `include "common.svh"
  logic signed [7:0] held[0:5];
  logic [2:0]        k;
  int                sums[4], term;

  assign done = k == (bug == 1 ? 3 : 4) && !(bug == 2 && start && sums[0][0] && sums[0] > 9000);
  for (genvar n = 0; n < 4; n++) begin : gen_out
    assign c[n] = bug == 3 ? 18'($signed(sums[n][15:0])) : 18'(sums[n]);
  end

  always @(posedge clk) begin
    if (k == 0) begin
      for (int n = 0; n < 6; n++) held[n] <= a[n];
      for (int n = 0; n < 4; n++) sums[n] <= 0;
    end else if (k < 4) begin
      for (int n = 0; n < 4; n++) begin
        term = int'($signed(b[bug == 4 ? 3 * (n % 2) + k - 1 : 2 * (k - 1) + n % 2]));
        term *= bug == 5 ? int'(held[3*(n/2)+k-1]) & 255 : int'(held[3*(n/2)+k-1]);
        sums[n] <= sums[n] + (bug == 6 && term == 16384 ? -16384 : term);
      end
    end
    k <= rst || !start ? 3'd0 : k + 3'(k < 4);
  end
endmodule
