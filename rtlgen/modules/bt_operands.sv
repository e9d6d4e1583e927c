// Walks a pass and addresses its operands: the activations here, the constants in bt_core.
//
// step_o and the activations come out together. Bytes that are padding, or lie past the end of the
// innermost loop, read as the descriptor's fill. The constants' addresses lead them by RomLatency.
module bt_operands
  import bt_pkg::*;
#(
  parameter int unsigned InLanes    = 1,
  parameter int unsigned Banks      = 4,
  parameter int unsigned AddrBits   = 16,
  parameter int unsigned CountBits  = 16,
  parameter int unsigned ColumnBits = 16,  // 0 if no pass is padded
  parameter int unsigned RowBits    = 16,
  parameter int unsigned WordBits   = 8,
  parameter int unsigned TileBits   = 8
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  logic                  start_i,
  input  pass_t                 pass_i,
  input  logic                  hold_i,
  output logic                  ends_row_o,
  output logic [AddrBits-1:0]   address_o,
  input  logic [Banks-1:0][7:0] window_i,
  output logic [WordBits-1:0]   weight_word_o,
  output logic [TileBits-1:0]   tile_o,
  output step_t                 step_o,
  output logic [7:0]            terms_o[InLanes],  // what every output lane shares
  output logic [Banks-1:0][7:0] channels_o         // one for each, in a lanewise pass
);
  localparam int unsigned Latency = 1 + WindowLatency + 1;  // the walk, the memory, the fill

  step_t                     step, early;
  logic                      ends_run, in_tail;
  logic [$clog2(Levels)-1:0] level;

  bt_loops #(.CountBits(CountBits)) u_loops (
    .clk_i, .rst_i, .start_i, .pass_i, .hold_i, .ends_row_o,
    .step_o(step), .ends_run_o(ends_run), .level_o(level)
  );
  bt_walk #(.Width(AddrBits)) u_address (
    .clk_i, .start_i, .first_i(pass_i.address), .deltas_i(pass_i.address_deltas),
    .step_i(step.valid), .level_i(level), .value_o(address_o)
  );
  bt_delay #(.Width($bits(step_t) + 1), .Cycles(Latency - RomLatency)) u_early (
    .clk_i, .rst_i, .value_i({step, ends_run}), .value_o({early, in_tail})
  );
  bt_delay #(.Width($bits(step_t)), .Cycles(RomLatency)) u_step (
    .clk_i, .rst_i, .value_i(early), .value_o(step_o)
  );

  // Every pixel reads the same constants, in the order that their images are written.
  always_ff @(posedge clk_i) begin
    if (start_i || (early.valid && early.ends_pixel)) begin
      weight_word_o <= pass_i.weight_base[WordBits-1:0];
      tile_o        <= pass_i.tile_base[TileBits-1:0];
    end else if (early.valid) begin
      weight_word_o <= weight_word_o + 1'b1;
      if (early.ends_tile) tile_o <= tile_o + 1'b1;
    end
  end

  logic [InLanes-1:0] in_image;
  if (ColumnBits > 0) begin : gen_padded
    logic [InLanes-1:0] found;
    bt_padding #(.Lanes(InLanes), .ColumnBits(ColumnBits), .RowBits(RowBits)) u_padding (
      .clk_i, .start_i, .pass_i, .step_i(step.valid), .level_i(level), .inside_o(found)
    );
    bt_delay #(.Width(InLanes), .Cycles(Latency - RomLatency - 3)) u_in_image (
      .clk_i, .rst_i(1'b0), .value_i(found), .value_o(in_image)
    );
  end else begin : gen_unpadded
    assign in_image = '1;
  end

  // A lanewise step reads channels of one pixel, so they are all inside the image or all outside.
  logic [InLanes-1:0] used_q;
  logic               pixel_used_q;

  always_ff @(posedge clk_i) begin
    used_q       <= in_tail ? in_image & pass_i.tail_mask[InLanes-1:0] : in_image;
    pixel_used_q <= in_image[0];
    for (int n = 0; n < InLanes; n++) terms_o[n] <= used_q[n] ? window_i[n] : pass_i.fill[7:0];
    channels_o <= pixel_used_q ? window_i : {Banks{pass_i.fill[7:0]}};
  end
endmodule
