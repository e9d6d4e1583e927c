// Gives a user's design the stream ports. The macro is defined in front of this text.
module bt_own (
  input  logic       aclk,
  input  logic       aresetn,
  input  logic       s_axis_tvalid,
  output logic       s_axis_tready,
  input  logic [7:0] s_axis_tdata,
  input  logic       s_axis_tlast,
  output logic       m_axis_tvalid,
  input  logic       m_axis_tready,
  output logic [7:0] m_axis_tdata,
  output logic       m_axis_tlast,
  output logic       frame_error
);
  logic clk, rst, own_m_axis_tvalid, own_m_axis_tkeep;

  `BT_OWN

  assign clk           = aclk;
  assign rst           = !aresetn;
  assign frame_error   = 1'b0;
  // A synchronous reset lowers a flip-flop only at the end of the one cycle that it lasts.
  assign m_axis_tvalid = own_m_axis_tvalid && aresetn;

`ifdef BT_KEEP
  // What follows the design would discard a null byte, and the bench would count it.
  always_ff @(posedge clk) begin
    if (m_axis_tvalid) assert (own_m_axis_tkeep) else $error("sent a beat with m_axis_tkeep low");
  end
`endif
endmodule
