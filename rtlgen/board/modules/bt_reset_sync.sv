// Holds rst_o from configuration, and from any request, until some cycles after the request ends.
// A request acts at once, since a PLL that has lost its lock may give no clock.
module bt_reset_sync (
  input  logic clk_i,
  input  logic request_i,
  output logic rst_o
);
  // verilator lint_off PROCASSINIT
  logic [3:0] released_q = '0;
  logic [1:0] running_q = '0;  // so that rst_o also rises in step with the clock
  // verilator lint_on PROCASSINIT

  always_ff @(posedge clk_i or posedge request_i) begin
    if (request_i) released_q <= '0;
    else released_q <= {released_q[2:0], 1'b1};
  end

  always_ff @(posedge clk_i) running_q <= {running_q[0], released_q[3]};

  assign rst_o = !running_q[1];
endmodule
