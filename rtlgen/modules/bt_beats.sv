// Paces the draining of each tile: which of a beat's lanes are real outputs, and which row of
// the scale memories they use. A tile's first beat follows its last step by one cycle.
module bt_beats
  import bt_pkg::*;
#(
  parameter int unsigned OutLanes  = 4,
  parameter int unsigned Beat      = 1,
  parameter int unsigned ScaleBits = 8
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  logic                 start_i,
  input  pass_t                pass_i,
  input  step_t                step_i,
  output logic                 load_o,
  output logic [Beat-1:0]      mask_o,  // the lowest lanes, or none between beats
  output logic                 ends_pixel_o,
  output logic                 ends_pass_o,
  output logic [ScaleBits-1:0] scale_o
);
  localparam int unsigned LaneBits = $clog2(OutLanes + 1);

  logic unused_pass;
  assign unused_pass = ^pass_i;

  logic [LaneBits-1:0] lanes;
  logic [OutLanes-1:0] pending_q, after_beat;  // one bit for each output still to go
  logic                ends_pixel_q, ends_pass_q, last_beat;

  assign load_o      = step_i.valid && step_i.ends_tile;
  assign lanes       = LaneBits'(step_i.in_last_tile ? pass_i.last_tile_lanes : pass_i.tile_lanes);
  assign mask_o      = pending_q[Beat-1:0];
  assign after_beat  = pending_q >> Beat;
  assign last_beat   = pending_q[0] && !after_beat[0];
  assign ends_pixel_o = last_beat && ends_pixel_q;
  assign ends_pass_o = last_beat && ends_pass_q;

  logic [ScaleBits-1:0] base, uniform_d, uniform_q;
  assign base      = pass_i.scale_base[ScaleBits-1:0];
  assign uniform_d = uniform_q + ScaleBits'(step_i.valid && step_i.in_padding && pass_i.by_padding[0]);

  always_ff @(posedge clk_i) begin
    if (rst_i) pending_q <= '0;
    else pending_q <= load_o ? ~({OutLanes{1'b1}} << lanes) : after_beat;

    if (load_o) begin
      ends_pixel_q <= step_i.ends_pixel;
      ends_pass_q  <= step_i.ends_pass;
    end

    uniform_q <= start_i || load_o ? base : uniform_d;
    if (pass_i.uniform[0]) begin
      if (load_o) scale_o <= uniform_d;
    end else if (start_i || ends_pixel_o) scale_o <= base;
    else if (pending_q[0]) scale_o <= scale_o + 1'b1;
  end

`ifndef SYNTHESIS
  tile_drained: assert property (@(posedge clk_i) disable iff (rst_i) !(load_o && after_beat[0]))
    else $error("a tile finished before the one ahead of it had drained");
`endif
endmodule
