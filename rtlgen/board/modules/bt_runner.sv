// Starts the core, and counts the cycles from start to done, as the testbench does.
module bt_runner
  import bt_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_i,
  input  logic        run_i,     // ignored while running
  input  word_index_t passes_i,
  output logic        running_o,
  output logic [31:0] cycles_o,
  output logic        start_o,
  output word_index_t passes_o,
  input  logic        done_i
);
  assign running_o = start_o || done_i;

  always_ff @(posedge clk_i) begin
    if (start_o && !done_i) cycles_o <= cycles_o + 1'b1;
    if (run_i && !running_o) {start_o, passes_o, cycles_o} <= {1'b1, passes_i, 32'd0};
    if (done_i || rst_i) start_o <= 1'b0;
    if (rst_i) cycles_o <= '0;
  end
endmodule
