// Two designs that copy four bytes, in ways that the protocols allow and generated designs avoid.
`include "size.svh"

// mode 1 never ends, 2 writes far outside, 3 skips y[3], and 4 is wrong where x[2] is above 40.
module by_memory (
  input  logic        clk, rst, start,
  input  logic [2:0]  mode,
  output logic        done, y_we, spare,
  output logic [31:0] x_addr, y_addr,
  input  logic [7:0]  x_dout,
  output logic [7:0]  y_din
);
  int step, linger;
  logic [7:0] mask[1];
  initial $readmemh({"../data", "/mask.mem"}, mask);

  assign x_addr = step < 2 * `SIZE ? step % `SIZE : -1;
  assign y_addr = (step - 1) % `SIZE + (mode == 2 ? 2 ** 31 : 0);
  assign y_we   = step > 0 && step <= 2 * `SIZE && !(mode == 3 && y_addr == 3);
  assign y_din  = x_dout ^ mask[0] ^ 8'(mode == 4 && y_addr == 2 && signed'(x_dout) > 40);
  assign done   = linger > 0;

  always_ff @(posedge clk) begin
    if (done) linger <= linger - 32'(!start);
    else if (start) step <= step + 1;
    if (step > 2 * `SIZE && mode != 1 && $urandom % 8 == 0) {step, linger} <= {32'd0, 32'd9};
    if (rst) {step, linger} <= '0;
  end
endmodule

// mode 1 never raises TLAST, 2 waits for TREADY, 3 sends null bytes, and 4 leaves reset with TVALID.
module by_stream (
  input  logic       aclk, aresetn, s_axis_tvalid, s_axis_tkeep, m_axis_tready,
  input  logic [2:0] mode,
  input  logic [7:0] in__data,
  output logic       s_axis_tready, m_axis_tvalid, m_axis_tlast, m_axis_tkeep,
  output logic [7:0] m_axis_tdata
);
  logic [1:0] count;
  logic       full;
  assign s_axis_tready = !full;
  assign m_axis_tvalid = full && (m_axis_tready || mode != 2);
  assign m_axis_tlast  = count == 0 && mode != 1;
  assign m_axis_tkeep  = s_axis_tkeep && full && mode != 3;

  always_ff @(posedge aclk) begin
    if (m_axis_tready) full <= 0;
    if (s_axis_tvalid && s_axis_tready) {full, m_axis_tdata, count} <= {1'b1, in__data, count + 2'd1};
    if (!aresetn) {full, count} <= {mode == 4, 2'd0};
  end
endmodule
