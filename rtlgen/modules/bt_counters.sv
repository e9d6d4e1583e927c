// The counters of a nest of loops, innermost first. They wrap round after the nest's last step.
module bt_counters
  import bt_pkg::*;
#(
  parameter widths_t CountBits = {Levels{8'd16}}
) (
  input  logic                clk_i,
  input  logic                start_i,
  input  logic                active_i,  // low with start_i, high with step_i
  input  logic                step_i,
  input  field_t [Levels-1:0] counts_i,
  output logic [Levels-1:0]   last_o,    // the loop is in its last iteration
  output logic [Levels:0]     wraps_o    // and so is every loop inside this one
);
  logic unused_counts;
  assign unused_counts = ^counts_i;

  assign wraps_o[0] = 1'b1;
  for (genvar n = 0; n < Levels; n++) begin : gen_loop
    localparam int unsigned Bits = int'(CountBits[8*n+:8]);

    logic [Bits:0] count, count_q;
    assign count        = (Bits + 1)'(counts_i[n]);
    assign last_o[n]    = count_q[Bits];
    assign wraps_o[n+1] = &last_o[n:0];

    always_ff @(posedge clk_i) begin
      if (start_i || (step_i && wraps_o[n])) begin
        count_q <= !active_i || last_o[n] ? count : count_q - 1'b1;
      end
    end
  end
endmodule
