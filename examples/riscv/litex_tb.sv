// The clock and the console of litex_soc.py's system.
module litex_tb;
  localparam int unsigned CycleLimit = 20_000_000;

  logic        clk = 1'b0, console_write, console_exits;
  logic [31:0] console_data;
  int unsigned cycles = 0;

  litex_soc u_soc (.sim_trace(), .*);

  always #5 clk = !clk;

  always @(posedge clk) begin
    cycles <= cycles + 1;
    if (console_write) begin
      if (!console_exits) $write("%c", console_data[7:0]);
      else if (console_data == '0) $finish;
      else $fatal(1, "the program failed");
    end
    if (cycles == CycleLimit) $fatal(1, "the program did not end");
  end
endmodule
