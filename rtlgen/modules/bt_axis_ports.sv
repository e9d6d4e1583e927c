// Joins bt_core to two byte-wide AXI4-Stream interfaces, on which a packet is a tensor, and starts
// it whenever input is waiting. Every output is a flip-flop's, but reset forces the handshakes low.
module bt_axis_ports #(
  parameter int unsigned          Inputs     = 1,
  parameter logic [32*Inputs-1:0] InputBytes = 1   // the first input's in the lowest bits
) (
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       s_valid_i,
  output logic       s_ready_o,
  input  logic [7:0] s_data_i,
  input  logic       s_last_i,
  output logic       m_valid_o,
  input  logic       m_ready_i,
  output logic [7:0] m_data_o,
  output logic       m_last_o,
  output logic       frame_error_o,
  output logic       start_o,
  input  logic       done_i,
  output logic       in_valid_o,
  input  logic       in_ready_i,
  output logic [7:0] in_byte_o,
  input  logic       out_valid_i,
  output logic       out_ready_o,
  input  logic [7:0] out_byte_i,
  input  logic       out_last_i
);
  logic       s_ready, m_valid, held_valid, held_ready, held_last;
  logic [7:0] held_byte;

  assign s_ready_o = s_ready && !rst_i;
  assign m_valid_o = m_valid && !rst_i;
  assign start_o   = in_valid_o && !done_i;

  bt_axis_register u_input (
    .clk_i, .rst_i,
    .valid_i(s_valid_i), .ready_o(s_ready), .data_i({s_last_i, s_data_i}),
    .valid_o(held_valid), .ready_i(held_ready), .data_o({held_last, held_byte})
  );
  bt_axis_framer #(.Tensors(Inputs), .Bytes(InputBytes)) u_framer (
    .clk_i, .rst_i,
    .valid_i(held_valid), .ready_o(held_ready), .byte_i(held_byte), .last_i(held_last),
    .valid_o(in_valid_o), .ready_i(in_ready_i), .byte_o(in_byte_o), .error_o(frame_error_o)
  );
  bt_axis_register u_output (
    .clk_i, .rst_i,
    .valid_i(out_valid_i), .ready_o(out_ready_o), .data_i({out_last_i, out_byte_i}),
    .valid_o(m_valid), .ready_i(m_ready_i), .data_o({m_last_o, m_data_o})
  );

`ifndef SYNTHESIS
  bt_axis_checks #(.Name("s_axis")) u_input_checks (
    .clk_i, .rst_i, .valid_i(s_valid_i), .ready_i(s_ready_o), .data_i(s_data_i), .last_i(s_last_i)
  );
  bt_axis_checks #(.Name("m_axis")) u_output_checks (
    .clk_i, .rst_i, .valid_i(m_valid_o), .ready_i(m_ready_i), .data_i(m_data_o), .last_i(m_last_o)
  );
`endif
endmodule
