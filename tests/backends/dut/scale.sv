// y = relu(1.5 * x), of one byte. Each bit of `bugs` plants one: no ReLU, no saturation, and a
// scrambled result, which is no known bug pattern.
module scale (
  input  logic       aclk, aresetn, s_axis_tvalid, m_axis_tready,
  input  logic [2:0] bugs,
  input  logic [7:0] s_axis_tdata,
  output logic       s_axis_tready, m_axis_tvalid, m_axis_tlast,
  output logic [7:0] m_axis_tdata
);
  int y;
  always_comb begin
    y = (3 * int'(signed'(s_axis_tdata)) + 1) >>> 1;
    if (y < -128) y = -128;
    if (y < 0 && !bugs[0]) y = 0;
    if (y > 127 && !bugs[1]) y = 127;
    if (bugs[2]) y ^= 1 + s_axis_tdata % 3;
  end

  assign s_axis_tready = !m_axis_tvalid;
  assign m_axis_tlast  = 1;

  always_ff @(posedge aclk) begin
    if (m_axis_tready) m_axis_tvalid <= 0;
    if (s_axis_tvalid && s_axis_tready) {m_axis_tvalid, m_axis_tdata} <= {1'b1, 8'(y)};
    if (!aresetn) m_axis_tvalid <= 0;
  end
endmodule
