// An ECP5's PLL, fed back from its output: clk_o is clk_i * FeedbackDivider / InputDivider.
module bt_pll_ecp5 #(
  parameter int InputDivider    = 1,
  parameter int FeedbackDivider = 3,
  parameter int OutputDivider   = 8,  // from the oscillator, which it keeps in range
  parameter int Shift           = 0   // shifted_o's delay, in eighths of the oscillator's period
) (
  input  logic clk_i,
  output logic clk_o,
  output logic shifted_o,
  output logic locked_o
);
  // The loop filter's settings are those that ecppll gives every PLL.
  (* ICP_CURRENT = "12", LPF_RESISTOR = "8", MFG_ENABLE_FILTEROPAMP = "1", MFG_GMCREF_SEL = "2" *)
  EHXPLLL #(
    .CLKI_DIV(InputDivider), .CLKFB_DIV(FeedbackDivider), .FEEDBK_PATH("CLKOP"),
    .CLKOP_ENABLE("ENABLED"), .CLKOP_DIV(OutputDivider), .CLKOP_CPHASE(OutputDivider / 2), .CLKOP_FPHASE(0),
    .CLKOS_ENABLE("ENABLED"), .CLKOS_DIV(OutputDivider),
    .CLKOS_CPHASE(OutputDivider / 2 + Shift / 8), .CLKOS_FPHASE(Shift % 8)
  ) u_pll (
    .CLKI(clk_i), .CLKFB(clk_o), .CLKOP(clk_o), .CLKOS(shifted_o), .LOCK(locked_o),
    .RST(1'b0), .STDBY(1'b0), .PLLWAKESYNC(1'b0), .ENCLKOP(1'b0), .ENCLKOS(1'b0),
    .PHASESEL0(1'b0), .PHASESEL1(1'b0), .PHASEDIR(1'b1), .PHASESTEP(1'b1), .PHASELOADREG(1'b1)
  );
endmodule
