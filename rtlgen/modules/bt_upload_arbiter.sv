// Lets uploads and samples take turns on a writable core.
//
// An upload waits for the sample that is running, and goes before any that has not started. One that
// is not whole sets error_o until a reset, and no sample starts until a whole one has come.
module bt_upload_arbiter (
  input  logic clk_i,
  input  logic rst_i,
  input  logic valid_i,
  output logic ready_o,  // high from an upload's first byte to its last
  input  logic last_i,
  input  logic whole_i,  // this byte completes the last memory
  input  logic start_i,  // a sample is waiting
  output logic start_o,
  input  logic done_i,
  output logic error_o
);
  logic running_q;

  // A reset keeps the memories, so it keeps this too.
  /* verilator lint_off PROCASSINIT */
  logic loaded_q = 1'b0;
  /* verilator lint_on PROCASSINIT */

  assign start_o = start_i && loaded_q && !valid_i && !ready_o;

  always_ff @(posedge clk_i) begin
    running_q <= start_o || (running_q && !done_i);
    if (!ready_o) begin
      ready_o <= valid_i && !running_q;
    end else if (valid_i && !rst_i) begin
      ready_o  <= !last_i;
      loaded_q <= last_i && whole_i;
      if (last_i && !whole_i) error_o <= 1'b1;
    end
    if (rst_i) {running_q, ready_o, error_o} <= '0;
  end
endmodule
