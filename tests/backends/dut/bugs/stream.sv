// AXI4-Stream with 32-bit beats, and a FIFO for the outputs.
module stream (
  input  logic        clk, rst_n,
  input  logic        s_tvalid, s_tlast, m_tready,
  input  logic [31:0] s_tdata,
  input  logic [3:0]  s_tkeep,
  output logic        s_tready, m_tvalid, m_tlast,
  output logic [31:0] m_tdata,
  output logic [3:0]  m_tkeep
);
  `include "common.svh"
  `LAYER
  localparam int Depth = 64;
  logic [32:0] fifo[Depth];
  logic [47:0] y;
  logic [5:0]  head, tail;
  logic [7:0]  frames;
  logic [11:0] idle;
  logic [1:0]  beat, pushes, settling;
  logic        taken, full, stray, stalled;
  int          sums[M], next;

  assign full     = 6'(tail - head) > Depth - 4 && bug != 1;
  assign s_tready = pushes == 0 && !full && (!settling[1] || bug == 2);
  assign taken    = s_tvalid && (s_tready || bug == 3) && !settling[1];
  assign m_tvalid = (head != tail && !(bug == 4 && !m_tready) && !(bug == 5 && stalled))
                 || (bug == 6 && idle == 2000) || (bug == 16 && !rst_n);
  assign m_tdata  = fifo[head][31:0] ^ 32'(bug == 7 && stalled);
  assign m_tlast  = fifo[head][32] && bug != 8;
  assign m_tkeep  = fifo[head][32] && bug != 9 ? 4'b0011 : 4'b1111;

  always @(posedge clk) begin
    settling <= settling << 1;
    stalled  <= m_tvalid && !m_tready;
    idle     <= taken ? 12'd0 : idle + 12'(idle != 4095);
    if (taken) begin
      for (int o = 0; o < M; o++) begin
        next = beat == 0 ? 0 : sums[o];
        for (int k = 0; k < 4; k++) begin
          if (s_tkeep[k] || bug == 10) next += product(s_tdata[8*k+:8], weights[(N*o+4*beat+k)%(N*M)], bug);
        end
        if (bug == 11 && stray) next += 300;
        if (bug == 12 && frames == 255) next += 300;
        sums[o]   <= next;
        y[8*o+:8] <= `OUTPUT(next, o);
      end
      beat  <= s_tlast ? 2'd0 : beat + 2'd1;
      stray <= 1'b0;
      if (s_tlast) {pushes, frames} <= {2'd2, frames + 8'd1};
    end
    if (bug == 13 && s_tlast && !s_tvalid) beat <= 0;
    if (pushes != 0) begin
      fifo[tail] <= pushes == 2 ? {1'b0, y[31:0]} : {17'h10000, y[47:32]};
      {tail, pushes} <= {tail + 6'd1, pushes - 2'd1};
    end
    if (m_tvalid && (m_tready || bug == 14)) head <= head + 1'b1;
    if (!rst_n) begin
      {head, tail, pushes, frames, idle, stalled, settling} <= 3;
      if (bug != 15 || beat == 3) beat <= 0;
    end
  end
endmodule
