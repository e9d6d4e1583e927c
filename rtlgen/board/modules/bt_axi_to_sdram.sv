// An AXI4 slave that cuts the core's bursts into requests for bt_sdram.
//
// It takes only what the core sends: incrementing bursts of whole, aligned bus words. Reads and
// writes take turns. bt_sdram keeps requests in order, so a write is acknowledged once queued.
module bt_axi_to_sdram #(
  parameter int unsigned BusBytes  = 4,
  parameter int unsigned WordBytes = 2,
  parameter int unsigned AddrBits  = 24
) (
  input  logic                   clk_i,
  input  logic                   rst_i,  // must last until the SDRAM has answered every read
  input  logic                   awvalid_i,
  output logic                   awready_o,
  input  logic [31:0]            awaddr_i,
  input  logic [7:0]             awlen_i,
  input  logic                   wvalid_i,
  output logic                   wready_o,
  input  logic [8*BusBytes-1:0]  wdata_i,
  input  logic [BusBytes-1:0]    wstrb_i,
  output logic                   bvalid_o,
  input  logic                   bready_i,
  input  logic                   arvalid_i,
  output logic                   arready_o,
  input  logic [31:0]            araddr_i,
  input  logic [7:0]             arlen_i,
  output logic                   rvalid_o,
  input  logic                   rready_i,
  output logic [8*BusBytes-1:0]  rdata_o,
  output logic                   rlast_o,
  output logic                   valid_o,
  input  logic                   ready_i,
  output logic                   write_o,
  output logic [AddrBits-1:0]    address_o,
  output logic [WordBytes-1:0]   strobes_o,
  output logic [8*WordBytes-1:0] data_o,
  input  logic                   valid_i,
  input  logic [8*WordBytes-1:0] data_i
);
  localparam int unsigned Parts = BusBytes / WordBytes;  // SDRAM words in a beat
  localparam int unsigned LaneBits = $clog2(WordBytes);

  logic [7:0] beats_q;  // after this one
  logic [3:0] part;
  logic [4:0] unused_flags;
  logic       busy_q, has_write, crowded, moves, ends_beat, ends_burst;

  assign part       = 4'(address_o) & 4'(Parts - 1);
  assign ends_beat  = part == 4'(Parts - 1);
  assign ends_burst = ends_beat && beats_q == '0;
  assign has_write  = awvalid_i && !bvalid_o;
  assign awready_o  = !busy_q && has_write && !(write_o && arvalid_i);
  assign arready_o  = !busy_q && !awready_o;
  assign valid_o    = busy_q && (write_o ? wvalid_i : !crowded);
  assign moves      = valid_o && ready_i;
  assign wready_o   = busy_q && write_o && ready_i && ends_beat;
  assign strobes_o  = WordBytes'(wstrb_i >> (WordBytes * part));
  assign data_o     = (8 * WordBytes)'(wdata_i >> (8 * WordBytes * part));

  always_ff @(posedge clk_i) begin
    if (bready_i) bvalid_o <= 1'b0;
    if (!busy_q) begin
      busy_q    <= awready_o || arvalid_i;
      write_o   <= awready_o;
      address_o <= AddrBits'((awready_o ? awaddr_i : araddr_i) >> LaneBits);
      beats_q   <= awready_o ? awlen_i : arlen_i;
    end else if (moves) begin
      address_o <= address_o + 1'b1;
      beats_q   <= beats_q - 8'(ends_beat);
      busy_q    <= !ends_burst;
      if (write_o && ends_burst) bvalid_o <= 1'b1;
    end
    if (rst_i) {busy_q, write_o, bvalid_o} <= '0;
  end

  logic [8*BusBytes-1:0] beat_q;
  logic                  expected, fills_beat, fills_burst, filled_q, is_last_q;

  always_ff @(posedge clk_i) begin
    if (valid_i) beat_q <= (8 * BusBytes)'({data_i, beat_q} >> (8 * WordBytes));
    filled_q  <= valid_i && expected && fills_beat;
    is_last_q <= fills_burst;
  end

  bt_fifo #(.Width(2), .Depth(32)) u_outstanding (
    .clk_i, .rst_i, .write_i(moves && !write_o), .data_i({ends_burst, ends_beat}), .almost_full_o(unused_flags[0]),
    .empty_o(unused_flags[1]), .valid_o(expected), .ready_i(valid_i), .data_o({fills_burst, fills_beat})
  );
  bt_fifo #(.Width(8 * BusBytes + 1), .Depth(32), .Margin(20)) u_beats (
    .clk_i, .rst_i, .write_i(filled_q), .data_i({is_last_q, beat_q}), .almost_full_o(crowded),
    .empty_o(unused_flags[2]), .valid_o(rvalid_o), .ready_i(rready_i), .data_o({rlast_o, rdata_o})
  );
  assign unused_flags[4:3] = {^awaddr_i, ^araddr_i};
endmodule
