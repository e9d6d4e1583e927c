// Sends 8N1 bytes.
module bt_uart_tx #(
  parameter int unsigned ClocksPerBit = 8
) (
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       valid_i,
  output logic       ready_o,
  input  logic [7:0] byte_i,
  output logic       tx_o
);
  localparam int unsigned TimerBits = $clog2(ClocksPerBit);

  // verilator lint_off PROCASSINIT
  logic [8:0]           inverted_q = '0;  // so that the line idles from configuration on
  // verilator lint_on PROCASSINIT
  logic [TimerBits-1:0] timer_q;
  logic [3:0]           bits_q;

  assign ready_o = bits_q == 0;
  assign tx_o    = !inverted_q[0];

  always_ff @(posedge clk_i) begin
    timer_q <= ready_o || timer_q == 0 ? TimerBits'(ClocksPerBit - 1) : timer_q - 1'b1;
    if (ready_o) begin
      if (valid_i) {inverted_q, bits_q} <= {~byte_i, 1'b1, 4'd10};
    end else if (timer_q == 0) begin
      inverted_q <= inverted_q >> 1;
      bits_q     <= bits_q - 1'b1;
    end
    if (rst_i) {inverted_q, bits_q} <= '0;
  end
endmodule
