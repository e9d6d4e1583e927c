// bt_axis_ports with wider streams, and TKEEP. Each side takes one cycle more.
module bt_axis_wide_ports #(
  parameter int unsigned          Bytes      = 4,
  parameter int unsigned          Inputs     = 1,
  parameter logic [32*Inputs-1:0] InputBytes = 1
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic               s_valid_i,
  output logic               s_ready_o,
  input  logic [8*Bytes-1:0] s_data_i,
  input  logic [Bytes-1:0]   s_keep_i,
  input  logic               s_last_i,
  output logic               m_valid_o,
  input  logic               m_ready_i,
  output logic [8*Bytes-1:0] m_data_o,
  output logic [Bytes-1:0]   m_keep_o,
  output logic               m_last_o,
  output logic               frame_error_o,
  output logic               start_o,
  input  logic               done_i,
  output logic               in_valid_o,
  input  logic               in_ready_i,
  output logic [7:0]         in_byte_o,
  input  logic               out_valid_i,
  output logic               out_ready_o,
  input  logic [7:0]         out_byte_i,
  input  logic               out_last_i
);
  logic       s_valid, s_ready, s_last, m_valid, m_ready, m_last, filler, filled_q, misframed;
  logic [7:0] s_byte, m_byte;

  assign frame_error_o = misframed || filled_q;

  always_ff @(posedge clk_i) filled_q <= !rst_i && (filled_q || filler);

  bt_axis_unpacker #(.Bytes(Bytes)) u_unpacker (
    .clk_i, .rst_i, .valid_i(s_valid_i), .ready_o(s_ready_o), .data_i(s_data_i), .keep_i(s_keep_i), .last_i(s_last_i),
    .valid_o(s_valid), .ready_i(s_ready), .byte_o(s_byte), .last_o(s_last), .filler_o(filler)
  );
  bt_axis_ports #(.Inputs(Inputs), .InputBytes(InputBytes)) u_bytes (
    .s_valid_i(s_valid), .s_ready_o(s_ready), .s_data_i(s_byte), .s_last_i(s_last),
    .m_valid_o(m_valid), .m_ready_i(m_ready), .m_data_o(m_byte), .m_last_o(m_last), .frame_error_o(misframed), .*
  );
  bt_axis_packer #(.Bytes(Bytes)) u_packer (
    .clk_i, .rst_i, .valid_i(m_valid), .ready_o(m_ready), .byte_i(m_byte), .last_i(m_last),
    .valid_o(m_valid_o), .ready_i(m_ready_i), .data_o(m_data_o), .keep_o(m_keep_o), .last_o(m_last_o)
  );

`ifndef SYNTHESIS
  bt_axis_checks #(.Name("s_axis"), .Width(9 * Bytes)) u_input_checks (
    .clk_i, .rst_i, .valid_i(s_valid_i), .ready_i(s_ready_o), .data_i({s_keep_i, s_data_i}), .last_i(s_last_i)
  );
  bt_axis_checks #(.Name("m_axis"), .Width(9 * Bytes)) u_output_checks (
    .clk_i, .rst_i, .valid_i(m_valid_o), .ready_i(m_ready_i), .data_i({m_keep_o, m_data_o}), .last_i(m_last_o)
  );
`endif
endmodule
