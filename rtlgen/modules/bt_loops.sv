// Counts through a pass's loop nest, one step a cycle.
//
// Nothing downstream can stall, so all waiting is done here, between tiles: for the gaps that the
// descriptor asks for, and for as long as hold_i is high.
module bt_loops
  import bt_pkg::*;
#(
  parameter int unsigned CountBits = 16
) (
  input  logic                      clk_i,
  input  logic                      rst_i,
  input  logic                      start_i,
  input  pass_t                     pass_i,
  input  logic                      hold_i,
  output step_t                     step_o,
  output logic                      ends_run_o,  // the innermost loop's last turn
  output logic                      ends_row_o,
  output logic [$clog2(Levels)-1:0] level_o      // the loop that advances after this step
);
  logic unused_pass;
  assign unused_pass = ^pass_i;

  logic              active_q, stepping_q, hold_q;
  logic [Levels-1:0] last;
  logic [Levels:0]   wraps;  // every loop inside this one is on its last turn

  assign wraps[0] = 1'b1;
  for (genvar n = 0; n < Levels; n++) begin : gen_loop
    logic [CountBits:0] count_q;
    assign last[n]    = count_q[CountBits];
    assign wraps[n+1] = &last[n:0];

    always_ff @(posedge clk_i) begin
      if (start_i || (stepping_q && wraps[n])) begin
        count_q <= !active_q || last[n] ? pass_i.counts[n][CountBits:0] : count_q - 1'b1;
      end
    end
  end

  localparam int unsigned GapBits = 8;
  logic [GapBits:0] gap, gap_q;
  logic             no_gap;
  assign gap    = wraps[RowLevel] ? pass_i.row_gap[GapBits:0] : pass_i.tile_gap[GapBits:0];
  assign no_gap = gap[GapBits] && !gap[0];  // -2

  always_ff @(posedge clk_i) begin
    hold_q <= hold_i;
    if (stepping_q) gap_q <= gap;
    else if (!gap_q[GapBits]) gap_q <= gap_q - 1'b1;

    if (rst_i) begin
      active_q   <= 1'b0;
      stepping_q <= 1'b0;
    end else if (start_i) begin
      active_q <= 1'b1;
      gap_q    <= '0;  // lets hold_q catch up with the new pass
    end else if (!stepping_q) begin
      stepping_q <= active_q && gap_q[GapBits] && !hold_q;
    end else if (wraps[TileLevel]) begin
      active_q   <= !wraps[Levels];
      stepping_q <= !wraps[Levels] && no_gap && !hold_q;
    end
  end

  always_ff @(posedge clk_i) begin
    step_o.valid        <= stepping_q && !rst_i;
    step_o.ends_tile    <= wraps[TileLevel];
    step_o.in_last_tile <= last[TileLevel];
    step_o.ends_pixel   <= wraps[PixelLevel];
    step_o.ends_pass    <= wraps[Levels];
    ends_run_o          <= last[0];
    ends_row_o          <= stepping_q && wraps[RowLevel];
    for (int n = 0; n < Levels; n++) if (wraps[n]) level_o <= $clog2(Levels)'(n);
  end
endmodule
