// The power-up sequence of an SDR SDRAM: a long wait, PRECHARGE ALL, eight AUTO REFRESH commands,
// and LOAD MODE REGISTER for bursts of one word.
module bt_sdram_init #(
  parameter int unsigned WaitCycles = 10_000,
  parameter int unsigned CasLatency = 2
) (
  input  logic        clk_i,
  input  logic        rst_i,
  output logic [2:0]  command_o,  // RAS#, CAS# and WE#
  output logic [10:0] address_o,
  output logic        done_o
);
  localparam logic [2:0] Nop = 3'b111, Precharge = 3'b010, Refresh = 3'b001, LoadMode = 3'b000;
  localparam logic [3:0] Refreshes = 8;
  localparam int unsigned GapCycles = 15;  // over 100 ns at 133 MHz, which covers tRP, tRFC and tMRD
  localparam int unsigned TimerBits = $clog2(WaitCycles + GapCycles + 1);

  logic [TimerBits-1:0] timer_q;
  logic [3:0]           step_q;

  always_ff @(posedge clk_i) begin
    timer_q   <= timer_q - 1'b1;
    command_o <= Nop;
    address_o <= step_q == 0 ? 11'h400 : 11'(CasLatency << 4);  // A10 selects all banks
    if (timer_q == 0 && !done_o) begin
      timer_q <= TimerBits'(GapCycles);
      step_q  <= step_q + 1'b1;
      if (step_q == 0) command_o <= Precharge;
      else if (step_q <= Refreshes) command_o <= Refresh;
      else if (step_q == Refreshes + 1) command_o <= LoadMode;
      else done_o <= 1'b1;
    end
    if (rst_i) {timer_q, step_q, command_o, done_o} <= {TimerBits'(WaitCycles), 4'd0, Nop, 1'b0};
  end
endmodule
