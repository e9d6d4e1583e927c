// Receives 8N1 bytes, sampling the middle of each bit. A byte with no stop bit is dropped.
module bt_uart_rx #(
  parameter int unsigned ClocksPerBit = 8
) (
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       rx_i,     // asynchronous
  output logic       valid_o,  // for one cycle
  output logic [7:0] byte_o
);
  localparam int unsigned TimerBits = $clog2(ClocksPerBit);

  logic [2:0]           line_q;  // two to synchronise, and one to see an edge
  logic [TimerBits-1:0] timer_q;
  logic [3:0]           bits_q;  // still to sample
  logic                 line;

  assign line = line_q[1];

  always_ff @(posedge clk_i) begin
    line_q  <= {line_q[1:0], rx_i};
    timer_q <= timer_q - 1'b1;
    valid_o <= 1'b0;
    if (bits_q == 0) begin
      timer_q <= TimerBits'(ClocksPerBit / 2 - 1);
      if (line_q[2] && !line) bits_q <= 4'd10;
    end else if (timer_q == 0) begin
      timer_q <= TimerBits'(ClocksPerBit - 1);
      bits_q  <= bits_q == 10 && line ? '0 : bits_q - 1'b1;  // a glitch is no start bit
      if (bits_q == 1) valid_o <= line;
      else byte_o <= {line, byte_o[7:1]};
    end
    if (rst_i) {bits_q, valid_o} <= '0;
  end
endmodule
