// Watches the output stream on every cycle, relying on no assertion in the design. A message here
// is shown to the user after the design's name.
module bt_bench_monitor #(
  parameter int unsigned Width = 9
) (
  input logic             clk_i,
  input logic             rst_i,
  input logic             valid_i,
  input logic             ready_i,
  input logic [Width-1:0] beat_i
);
  logic             stalled_q, was_reset_q;
  logic [Width-1:0] beat_q;

  always_ff @(posedge clk_i) begin
    stalled_q   <= !rst_i && valid_i && !ready_i;
    beat_q      <= beat_i;
    was_reset_q <= rst_i;
    if (rst_i) begin
      quiet_in_reset : assert (!valid_i) else $error("had m_axis_tvalid high during reset");
    end else if (was_reset_q) begin
      quiet_after_reset : assert (!valid_i)
      else $error("had m_axis_tvalid high on the first cycle after a reset");
    end else if (stalled_q) begin
      valid_holds : assert (valid_i) else $error("dropped m_axis_tvalid before m_axis_tready");
      beat_holds : assert (beat_i == beat_q)
      else $error("changed m_axis_tdata or m_axis_tlast during a stall");
    end
  end
endmodule
