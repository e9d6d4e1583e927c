// The AXI4 write master: results -> FIFO -> packer -> bursts.
//
// A burst is offered only once all of its words are queued, so the write channel never waits for
// the datapath, and a stop leaves no burst unfinished. One that would end outside the region is
// not offered.
module bt_dma_writer
  import bt_pkg::*;
  import bt_dma_pkg::*;
#(
  parameter int unsigned Bytes     = 8,
  parameter int unsigned Beat      = 4,
  parameter int unsigned TileBeats = 32  // the most that one tile gives
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic [31:0]        base_i,
  input  logic [31:0]        size_i,  // a multiple of Bytes
  input  to_dma_t            results_i,
  output logic               almost_full_o,
  input  logic               stop_i,
  output logic               quiet_o,   // nothing is outstanding on the bus
  output logic               stored_o,  // a pass's last burst has been acknowledged
  output logic               outside_o,
  output logic               failed_o,
  output logic               awvalid_o,
  input  logic               awready_i,
  output logic [31:0]        awaddr_o,
  output logic [7:0]         awlen_o,
  output logic               wvalid_o,
  input  logic               wready_i,
  output logic [8*Bytes-1:0] wdata_o,
  output logic [Bytes-1:0]   wstrb_o,
  output logic               wlast_o,
  input  logic               bvalid_i,
  output logic               bready_o,
  input  logic               berror_i
);
  localparam int unsigned LaneBits = $clog2(Bytes);
  localparam int unsigned BlockBit = LaneBits + WriteBurstBits;
  // The loops stop only between tiles, and the pipeline behind them cannot stop at all.
  localparam int unsigned InFlight = 48 + 2 * TileBeats;

  typedef logic [WriteBurstBits-1:0] index_t;
  typedef struct packed {
    logic [31:0]       address;
    logic [Beat-1:0]   mask;
    logic [8*Beat-1:0] bytes;
    logic              ends_run;
    logic              ends_pass;
  } beat_t;

  logic [2:0] unused_flags;
  logic       unused_results;
  assign unused_results = ^results_i;

  // Words ----------------------------------------------------------------------------------------
  beat_t              arriving, queued, beat;
  logic               has_queued, takes_queued, has_beat, takes_beat, has_word, ends_run, ends_pass;
  logic [2:0]         crowded;
  logic [31:LaneBits] word;
  logic [Bytes-1:0]   strobes;
  logic [8*Bytes-1:0] data;

  assign arriving = {
    results_i.address, results_i.mask[Beat-1:0], results_i.bytes[8*Beat-1:0], results_i.ends_run, results_i.ends_pass
  };

  bt_fifo #(.Width($bits(beat_t)), .Depth(2 << $clog2(InFlight)), .Margin(InFlight)) u_beats (
    .clk_i, .rst_i, .write_i(results_i.mask[0]), .data_i(arriving), .almost_full_o, .empty_o(unused_flags[0]),
    .valid_o(has_queued), .ready_i(takes_queued), .data_o(queued)
  );
  bt_axis_register #(.Width($bits(beat_t))) u_beat (
    .clk_i, .rst_i, .valid_i(has_queued), .ready_o(takes_queued), .data_i(queued),
    .valid_o(has_beat), .ready_i(takes_beat), .data_o(beat)
  );
  bt_dma_packer #(.Bytes(Bytes), .Beat(Beat)) u_packer (
    .clk_i, .rst_i, .valid_i(has_beat), .ready_o(takes_beat), .address_i(beat.address), .mask_i(beat.mask),
    .bytes_i(beat.bytes), .ends_run_i(beat.ends_run), .ends_pass_i(beat.ends_pass), .hold_i(|crowded),
    .valid_o(has_word), .word_o(word), .strobes_o(strobes), .data_o(data),
    .ends_run_o(ends_run), .ends_pass_o(ends_pass)
  );

  // Bursts. Their words are counted here, so that no descriptor can make one leave its block. -----
  logic [31:LaneBits] first_q;
  logic [31:0]        address_q;
  logic [6:0]         waiting, waiting_q;  // whole bursts whose words have not all gone
  index_t             index, index_q, length_q, offered_length;
  logic               in_burst_q, ends_burst, closed_q, checked_q, outside_q, offers, halted_q;
  logic [1:0]         ends_pass_q;

  assign index      = in_burst_q ? index_q + 1'b1 : word[BlockBit-1:LaneBits];
  assign ends_burst = ends_run || &index;
  assign waiting    = waiting_q + 7'(offers);
  assign outside_o  = checked_q && outside_q;
  assign offers     = checked_q && !outside_q && !halted_q && !stop_i;

  always_ff @(posedge clk_i) begin
    if (has_word) begin
      in_burst_q <= !ends_burst;
      index_q    <= index;
      if (!in_burst_q) first_q <= word;
    end
    closed_q    <= has_word && ends_burst;
    ends_pass_q <= {ends_pass_q[0], ends_pass};

    checked_q <= closed_q;
    outside_q <= {first_q[31:BlockBit], index_q, LaneBits'(0)} >= size_i;
    address_q <= base_i + {first_q, LaneBits'(0)};
    length_q  <= index_q - first_q[BlockBit-1:LaneBits];
    if (outside_o) halted_q <= 1'b1;

    // wlast_o comes late, from a block RAM, so it only selects.
    waiting_q <= wvalid_o && wready_i && wlast_o ? waiting - 1'b1 : waiting;
    if (rst_i) {in_burst_q, closed_q, checked_q, halted_q, waiting_q} <= '0;
  end

  // The bus --------------------------------------------------------------------------------------
  logic has_data, acknowledges_pass;

  assign awlen_o  = 8'(offered_length);
  assign wvalid_o = has_data && waiting_q != '0;
  assign stored_o = bvalid_i && bready_o && acknowledges_pass;
  assign failed_o = bvalid_i && bready_o && berror_i;

  bt_fifo #(.Width(9 * Bytes + 1), .Depth(64), .Margin(2)) u_words (
    .clk_i, .rst_i, .write_i(has_word), .data_i({ends_burst, strobes, data}), .almost_full_o(crowded[0]),
    .empty_o(unused_flags[1]), .valid_o(has_data), .ready_i(wvalid_o && wready_i), .data_o({wlast_o, wstrb_o, wdata_o})
  );
  bt_fifo #(.Width(32 + WriteBurstBits), .Depth(16), .Margin(4)) u_addresses (
    .clk_i, .rst_i, .write_i(offers), .data_i({address_q, length_q}), .almost_full_o(crowded[1]),
    .empty_o(unused_flags[2]), .valid_o(awvalid_o), .ready_i(awready_i), .data_o({awaddr_o, offered_length})
  );
  bt_fifo #(.Width(1), .Depth(64), .Margin(4)) u_outstanding (
    .clk_i, .rst_i, .write_i(offers), .data_i(ends_pass_q[1]), .almost_full_o(crowded[2]), .empty_o(quiet_o),
    .valid_o(bready_o), .ready_i(bvalid_i), .data_o(acknowledges_pass)
  );
endmodule
