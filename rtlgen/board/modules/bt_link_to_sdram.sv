// Lets the link read and write the SDRAM a byte at a time.
//
// A read holds the link back with waits_o. A write needs no handshake, as the UART takes far longer
// over a byte than the SDRAM does.
module bt_link_to_sdram #(
  parameter  int unsigned WordBytes = 2,
  parameter  int unsigned AddrBits  = 24,
  localparam int unsigned LaneBits  = $clog2(WordBytes)
) (
  input  logic                         clk_i,
  input  logic                         rst_i,
  input  logic                         selected_i,
  input  logic [AddrBits+LaneBits-1:0] byte_address_i,
  input  logic                         write_i,
  input  logic [7:0]                   byte_i,
  output logic [7:0]                   byte_o,
  output logic                         waits_o,
  output logic                         valid_o,
  input  logic                         ready_i,
  output logic                         write_o,
  output logic [AddrBits-1:0]          address_o,
  output logic [WordBytes-1:0]         strobes_o,
  output logic [8*WordBytes-1:0]       data_o,  // the other lanes keep their earlier bytes
  input  logic                         valid_i,
  input  logic [8*WordBytes-1:0]       data_i
);
  logic [AddrBits-1:0]    address;
  logic [8*WordBytes-1:0] word_q;
  logic [1:0]             lane;
  logic                   has_word_q, awaits_q, wrote_q, hit;

  assign address = AddrBits'(byte_address_i >> LaneBits);
  assign lane    = 2'(byte_address_i) & 2'(WordBytes - 1);
  assign hit     = has_word_q && address == address_o;

  always_ff @(posedge clk_i) begin
    byte_o  <= 8'(word_q >> {lane, 3'b0});
    waits_o <= selected_i && !hit;
    if (ready_i) valid_o <= 1'b0;
    if (awaits_q && valid_i) {word_q, has_word_q, awaits_q} <= {data_i, 2'b10};

    if (selected_i && write_i) begin
      {valid_o, write_o, wrote_q, address_o} <= {3'b111, address};
      strobes_o <= WordBytes'(1) << lane;
      for (int n = 0; n < WordBytes; n++) if (lane == 2'(n)) data_o[8*n+:8] <= byte_i;
    end else if (selected_i && waits_o && !hit && !awaits_q && !wrote_q) begin
      {valid_o, write_o, awaits_q, has_word_q, address_o} <= {4'b1010, address};
    end

    if (!selected_i) {has_word_q, wrote_q} <= '0;
    if (rst_i) {valid_o, awaits_q} <= '0;
  end
endmodule
