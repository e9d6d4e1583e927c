// The accelerator: takes tensors from a byte stream, runs the passes in its descriptor memory, and
// sends the results to another. in_byte_i follows each handshake by one cycle.
//
//   loader -> activations -> operands -+-> MAC array ---+-> requantisers -> results -> output
//                  ^                   +-> elementwise -+                      |
//                  +-----------------------------------------------------------+
module bt_core
  import bt_pkg::*;
#(
  parameter int unsigned OutLanes       = 4,
  parameter int unsigned InLanes        = 1,
  parameter int unsigned Requantisers   = 1,
  parameter int unsigned Banks          = 4,
  parameter int unsigned ActivationRows = 256,
  parameter int unsigned Passes         = 1,
  parameter int unsigned WeightWords    = 256,
  parameter int unsigned Tiles          = 16,
  parameter int unsigned ScaleRows      = 64,
  parameter int unsigned TablePages     = 0,
  parameter int unsigned PairTables     = 0,
  parameter int unsigned CountBits      = 16,
  parameter int unsigned ColumnBits     = 16,
  parameter int unsigned RowBits        = 16,
  parameter int unsigned IndexBits      = 0,
  parameter int unsigned WeightBits     = 8,
  parameter int unsigned AccBits        = 32,
  parameter int unsigned SumBits        = 32,  // the accumulator with its bias
  parameter int unsigned TableBits      = 8,
  parameter int unsigned MultiplierBits = 31,
  parameter int unsigned FloatBits      = 0,
  parameter bit          HasMax         = 0,
  parameter bit          HasProduct     = 0,
  parameter bit          FastMac        = 0,
  parameter bit          Ternary        = 0,
  parameter bit          SharedRequant  = 0,   // each pass's one scale is in its descriptor
  parameter bit          HasClamp       = 1,   // without it, results only saturate
  parameter bit          Writable       = 0,
  parameter              Images         = ""   // what each image's path starts with
) (
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       start_i,
  output logic       done_o,
  input  logic       upload_valid_i,
  input  logic [7:0] upload_byte_i,
  input  logic       in_valid_i,
  output logic       in_ready_o,
  output logic       in_last_o,
  input  logic [7:0] in_byte_i,
  output logic       out_valid_o,
  input  logic       out_ready_i,
  output logic [7:0] out_byte_o,
  output logic       out_last_o
);
  localparam int unsigned AddrBits = index_bits(ActivationRows) + $clog2(Banks);
  localparam int unsigned ChannelLanes = OutLanes < Banks ? OutLanes : Banks;
  localparam int unsigned RequantLatency = FloatBits > 0 ? 12 : 10;

  if (Banks < InLanes || Banks < Requantisers || OutLanes < Requantisers) begin : gen_bad_lanes
    $error("Banks must cover InLanes and Requantisers, and OutLanes must cover Requantisers");
  end

  // Constants ------------------------------------------------------------------------------------
  logic                                             fetch;
  logic [index_bits(Passes)-1:0]                    pass_index;
  logic [index_bits(WeightWords)-1:0]               weight_word;
  logic [index_bits(Tiles)-1:0]                     tile;
  logic [index_bits(ScaleRows)-1:0]                 scale_row;
  pass_t                                            pass;
  logic [OutLanes-1:0][InLanes-1:0][WeightBits-1:0] weights;
  logic [OutLanes-1:0][7:0]                         weight_zeros;
  logic [Requantisers-1:0][SumBits-1:0]             biases;
  logic [Requantisers-1:0][MultiplierBits-1:0]      multipliers;
  logic [Requantisers-1:0][ShiftBits-1:0]           shifts;

  logic [7:0] upload;
  bt_upload #(.Memories($bits(upload))) u_upload (
    .clk_i, .rst_i, .valid_i(upload_valid_i), .byte_i(upload_byte_i), .write_o(upload)
  );

`define BT_ROM(name, suffix, index, depth, read, address, word) \
  bt_rom #(.Width($bits(word)), .Depth(depth), .Writable(Writable), .Image({Images, suffix})) name ( \
    .clk_i, .rst_i, .upload_i(upload[index]), .upload_byte_i, \
    .read_i(read), .address_i(address), .word_o(word) \
  );
  `BT_ROM(u_passes,      "_d.mem",  0, Passes,      fetch, pass_index,  pass)
  `BT_ROM(u_weights,     "_w.mem",  1, WeightWords, 1'b1,  weight_word, weights)
  `BT_ROM(u_biases,      "_b.mem",  2, ScaleRows,   1'b1,  scale_row,   biases)
  if (SharedRequant) begin : gen_shared_scale
    logic unused_uploads;
    assign unused_uploads = ^upload[4:3];
    assign multipliers    = {Requantisers{MultiplierBits'(pass.multiplier)}};
    assign shifts         = {Requantisers{ShiftBits'(pass.shift)}};
  end else begin : gen_scales
    `BT_ROM(u_multipliers, "_m0.mem", 3, ScaleRows, 1'b1, scale_row, multipliers)
    `BT_ROM(u_shifts,      "_sh.mem", 4, ScaleRows, 1'b1, scale_row, shifts)
  end
  if (FastMac) begin : gen_no_weight_zeros
    logic unused_tile;
    assign unused_tile  = ^{tile, upload[5]};
    assign weight_zeros = '0;
  end else begin : gen_weight_zeros
    `BT_ROM(u_weight_zeros, "_wz.mem", 5, Tiles, 1'b1, tile, weight_zeros)
  end
`undef BT_ROM

  // Control and input ----------------------------------------------------------------------------
  logic                start, finished, ends_row, behind, filling, load_write;
  logic [AddrBits-1:0] load_address;
  logic [7:0]          load_byte;

  bt_control #(.PassBits($bits(pass_index))) u_control (
    .clk_i, .rst_i, .start_i, .done_o, .fetch_o(fetch), .pass_o(pass_index), .start_pass_o(start),
    .finished_i(finished), .loading_i(in_ready_o), .is_last_i(pass.is_last[0])
  );
  bt_loader #(.AddrBits(AddrBits)) u_loader (
    .clk_i, .rst_i, .start_i(start), .pass_i(pass), .ends_row_i(ends_row), .behind_o(behind),
    .valid_i(in_valid_i), .ready_o(in_ready_o), .last_o(in_last_o), .byte_i(in_byte_i),
    .write_o(load_write), .address_o(load_address), .byte_o(load_byte)
  );

  // Sums -----------------------------------------------------------------------------------------
  step_t                 step, summed;
  logic [AddrBits-1:0]   read_address;
  logic [Banks-1:0][7:0] window, channels;
  logic [7:0]            terms[InLanes];
  logic [AccBits-1:0]    sums[OutLanes], beat[Requantisers];
  logic [SumBits-1:0]    elements[Requantisers];

  bt_operands #(
    .InLanes(InLanes), .Banks(Banks), .AddrBits(AddrBits), .CountBits(CountBits),
    .ColumnBits(ColumnBits), .RowBits(RowBits), .WordBits($bits(weight_word)), .TileBits($bits(tile))
  ) u_operands (
    .clk_i, .rst_i, .start_i(start), .pass_i(pass), .hold_i(behind || filling),
    .ends_row_o(ends_row), .address_o(read_address), .window_i(window),
    .weight_word_o(weight_word), .tile_o(tile), .step_o(step), .terms_o(terms), .channels_o(channels)
  );
  bt_mac_array #(
    .OutLanes(OutLanes), .InLanes(InLanes), .Banks(Banks),
    .WeightBits(WeightBits), .AccBits(AccBits), .FastMac(FastMac), .Ternary(Ternary)
  ) u_macs (
    .clk_i, .rst_i, .step_i(step), .lanewise_i(pass.lanewise[0]), .input_zero_i(pass.fill[7:0]),
    .terms_i(terms), .channels_i(channels), .weights_i(weights), .weight_zeros_i(weight_zeros),
    .step_o(summed), .sums_o(sums)
  );
  bt_elementwise #(
    .Lanes(ChannelLanes), .Beat(Requantisers), .SumBits(SumBits), .HasMax(HasMax),
    .HasProduct(HasProduct), .IndexBits(IndexBits), .TablePages(TablePages),
    .PairTables(PairTables), .TableBits(TableBits), .Writable(Writable), .Images(Images)
  ) u_elementwise (
    .clk_i, .rst_i, .upload_i(upload[7:6]), .upload_byte_i, .start_i(start), .pass_i(pass),
    .step_i(step), .bytes_i(channels[ChannelLanes-1:0]), .values_o(elements)
  );

  // Requantisation -------------------------------------------------------------------------------
  logic                         drain, beat_ends_pixel, beat_ends_pass;
  logic [Requantisers-1:0]      beat_mask;
  logic [Requantisers-1:0][7:0] results;

  bt_beats #(.OutLanes(OutLanes), .Beat(Requantisers), .ScaleBits($bits(scale_row))) u_beats (
    .clk_i, .rst_i, .start_i(start), .pass_i(pass), .step_i(summed),
    .load_o(drain), .mask_o(beat_mask), .ends_pixel_o(beat_ends_pixel),
    .ends_pass_o(beat_ends_pass), .scale_o(scale_row)
  );
  bt_drain #(.Lanes(OutLanes), .Beat(Requantisers), .Width(AccBits)) u_drain (
    .clk_i, .load_i(drain), .values_i(sums), .beat_o(beat)
  );

  // Each value waits for its row of scales, and the elementwise ones for the adder tree too.
  for (genvar n = 0; n < Requantisers; n++) begin : gen_requant
    logic signed [AccBits-1:0] sum_q;
    logic        [SumBits-1:0] element, value_q;

    bt_delay #(.Width(SumBits), .Cycles($clog2(InLanes))) u_element (
      .clk_i, .rst_i(1'b0), .value_i(elements[n]), .value_o(element)
    );
    always_ff @(posedge clk_i) begin
      sum_q   <= beat[n];
      value_q <= pass.unit[$bits(unit_e)-1:0] == Mac ? SumBits'(sum_q) : element;
    end

    bt_requant #(
      .SumBits(SumBits), .MultiplierBits(MultiplierBits), .FloatBits(FloatBits)
    ) u_requant (
      .clk_i, .sum_i(value_q), .bias_i(biases[n]), .multiplier_i(multipliers[n]),
      .shift_i(shifts[n]), .zero_point_i(pass.zero_point[7:0]),
      .low_i(HasClamp ? pass.low[7:0] : 8'h80), .high_i(HasClamp ? pass.high[7:0] : 8'h7f),
      .value_o(results[n])
    );
  end

  // Results --------------------------------------------------------------------------------------
  logic [Requantisers-1:0] store_mask;
  logic [AddrBits-1:0]     store_address;

  bt_results #(
    .Beat(Requantisers), .AddrBits(AddrBits), .Latency(RomLatency + RequantLatency)
  ) u_results (
    .clk_i, .rst_i, .start_i(start), .pass_i(pass), .mask_i(beat_mask),
    .ends_pixel_i(beat_ends_pixel), .ends_pass_i(beat_ends_pass), .bytes_i(results),
    .finished_o(finished), .filling_o(filling),
    .store_mask_o(store_mask), .store_address_o(store_address),
    .valid_o(out_valid_o), .ready_i(out_ready_i), .byte_o(out_byte_o), .last_o(out_last_o)
  );
  bt_activations #(.Banks(Banks), .Rows(ActivationRows), .WriteLanes(Requantisers)) u_activations (
    .clk_i,
    .read_address_i (read_address),
    .window_o       (window),
    .write_address_i(load_write ? load_address : store_address),
    .write_mask_i   (store_mask | Requantisers'(load_write)),
    .write_bytes_i  (load_write ? (8 * Requantisers)'(load_byte) : results)
  );

`ifndef SYNTHESIS
  logic [AddrBits-1:0] step_address;
  bt_delay #(.Width(AddrBits), .Cycles(WindowLatency + 1)) u_step_address (
    .clk_i, .rst_i(1'b0), .value_i(read_address), .value_o(step_address)
  );

  bt_core_checks #(
    .Bytes(ActivationRows * Banks), .WeightWords(WeightWords), .ScaleRows(ScaleRows), .Passes(Passes)
  ) u_checks (
    .clk_i, .rst_i,
    .reads_i(step.valid && !step.in_padding), .read_address_i(int'(step_address)),
    .load_i(load_write), .load_address_i(int'(load_address)),
    .stores_i($countones(store_mask)), .store_address_i(int'(store_address)),
    .weighs_i(step.valid && pass.unit == field_t'(Mac)), .weight_word_i(int'(weight_word)),
    .scales_i(beat_mask[0]), .scale_row_i(int'(scale_row)),
    .fetch_i(fetch), .pass_i(int'(pass_index)),
    .out_valid_i(out_valid_o), .out_ready_i, .out_i({out_last_o, out_byte_o})
  );
`endif
endmodule
