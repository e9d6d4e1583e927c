// Watches the kernel ports on every cycle, and drives nothing. A message here is shown to the
// user after the design's name.
module bt_bench_monitor (
  input logic        clk_i,
  input logic        rst_i,
  input logic        start_i,
  input logic        done_i,
  input logic [31:0] x_addr_i,
  input logic [31:0] input_bytes_i,
  input logic [31:0] y_addr_i,
  input logic [31:0] output_bytes_i,
  input logic        y_we_i
);
  logic        start_q, done_q;
  int unsigned cycle_q;  // since start

  always_ff @(posedge clk_i) begin
    start_q <= !rst_i && start_i;
    done_q  <= !rst_i && done_i;
    cycle_q <= !rst_i && start_i ? cycle_q + 1 : 0;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_i && start_i && !done_i) begin
      reads_inside : assert (x_addr_i < input_bytes_i)
      else $error("read x[%0d], outside the %0d input bytes, %0d cycles after start",
                  x_addr_i, input_bytes_i, cycle_q);
    end
    if (!rst_i && y_we_i) begin
      quiet_when_done : assert (!done_i) else $error("wrote y[%0d] after done", y_addr_i);
      quiet_when_idle : assert (start_i) else $error("wrote y[%0d] while idle", y_addr_i);
      writes_inside : assert (y_addr_i < output_bytes_i)
      else $error("wrote y[%0d], outside the %0d output bytes, %0d cycles after start",
                  y_addr_i, output_bytes_i, cycle_q);
    end
    if (!rst_i && done_i && !done_q) begin
      done_follows_start : assert (start_q) else $error("raised done with no start");
    end
    if (!rst_i && done_q && start_q && start_i) begin
      done_holds : assert (done_i) else $error("dropped done while start was still high");
    end
  end
endmodule
