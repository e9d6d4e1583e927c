// The UART, carrying bytes and flags. A byte that equals Flag or Escape crosses the wire as Escape
// and then itself with one bit flipped, so a flag always marks the edge of a frame.
module bt_framing #(
  parameter int unsigned ClocksPerBit = 8
) (
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       rx_i,
  output logic       tx_o,
  output logic       got_flag_o,  // these two for one cycle
  output logic       got_byte_o,
  output logic [7:0] byte_o,
  output logic       ready_o,
  input  logic       send_i,      // only while ready_o
  input  logic       is_flag_i,
  input  logic [7:0] byte_i
);
  localparam logic [7:0] Flag = 8'h7e, Escape = 8'h7d, Flip = 8'h20;

  logic       received, escaped_q;
  logic [7:0] raw;

  bt_uart_rx #(.ClocksPerBit(ClocksPerBit)) u_rx (
    .clk_i, .rst_i, .rx_i, .valid_o(received), .byte_o(raw)
  );

  always_ff @(posedge clk_i) begin
    got_flag_o <= received && raw == Flag;
    got_byte_o <= received && raw != Flag && raw != Escape;
    byte_o     <= escaped_q ? raw ^ Flip : raw;
    if (received) escaped_q <= raw == Escape;
    if (rst_i) {got_flag_o, got_byte_o, escaped_q} <= '0;
  end

  logic       held_q, literal_q, escapes, tx_ready;
  logic [7:0] byte_q;

  assign ready_o = !held_q;
  assign escapes = !literal_q && (byte_q == Flag || byte_q == Escape);

  bt_uart_tx #(.ClocksPerBit(ClocksPerBit)) u_tx (
    .clk_i, .rst_i, .valid_i(held_q), .ready_o(tx_ready), .byte_i(escapes ? Escape : byte_q), .tx_o
  );

  always_ff @(posedge clk_i) begin
    if (send_i) {held_q, literal_q, byte_q} <= {1'b1, is_flag_i, is_flag_i ? Flag : byte_i};
    else if (held_q && tx_ready) {held_q, literal_q, byte_q} <= {escapes, 1'b1, byte_q ^ Flip};
    if (rst_i) held_q <= 1'b0;
  end
endmodule
