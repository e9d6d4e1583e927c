// Packs beats of results, at any alignment, into bus words with byte strobes. A beat that
// straddles words takes a cycle for each. Bytes with no strobe are zero.
module bt_dma_packer #(
  parameter  int unsigned Bytes    = 8,
  parameter  int unsigned Beat     = 4,
  localparam int unsigned LaneBits = $clog2(Bytes)
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  logic                 valid_i,
  output logic                 ready_o,
  input  logic [31:0]          address_i,
  input  logic [Beat-1:0]      mask_i,
  input  logic [Beat-1:0][7:0] bytes_i,
  input  logic                 ends_run_i,
  input  logic                 ends_pass_i,
  input  logic                 hold_i,
  output logic                 valid_o,  // with no handshake: it stops a cycle after hold_i
  output logic [31:LaneBits]   word_o,
  output logic [Bytes-1:0]     strobes_o,
  output logic [8*Bytes-1:0]   data_o,
  output logic                 ends_run_o,
  output logic                 ends_pass_o
);
  localparam int unsigned Span = Bytes + (Beat > Bytes ? Beat : Bytes);

  // The beat is shifted to its lanes, and then leaves a word at a time.
  logic [Beat-1:0][7:0] masked;
  logic [Span-1:0]      mask_q;
  logic [8*Span-1:0]    bytes_q;
  logic [31:LaneBits]   word_q;
  logic                 valid_q, ends_run_q, ends_pass_q, moves, ends_beat, closes;

  always_comb for (int n = 0; n < Beat; n++) masked[n] = mask_i[n] ? bytes_i[n] : '0;

  assign moves     = valid_q && !hold_i;
  assign ends_beat = !mask_q[Bytes];
  assign closes    = mask_q[Bytes-1] || (ends_beat && ends_run_q);
  assign ready_o   = !valid_q || (moves && ends_beat);

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      valid_q     <= valid_i;
      word_q      <= address_i[31:LaneBits];
      mask_q      <= Span'(mask_i) << address_i[LaneBits-1:0];
      bytes_q     <= (8 * Span)'(masked) << {address_i[LaneBits-1:0], 3'b0};
      ends_run_q  <= ends_run_i;
      ends_pass_q <= ends_pass_i;
    end else if (moves) begin
      word_q  <= word_q + 1'b1;
      mask_q  <= mask_q >> Bytes;
      bytes_q <= bytes_q >> 8 * Bytes;
    end

    valid_o     <= moves && closes;
    word_o      <= word_q;
    ends_run_o  <= ends_beat && ends_run_q;
    ends_pass_o <= ends_beat && ends_pass_q;
    strobes_o   <= (valid_o ? '0 : strobes_o) | (moves ? mask_q[Bytes-1:0] : '0);
    data_o      <= (valid_o ? '0 : data_o) | (moves ? bytes_q[8*Bytes-1:0] : '0);
    if (rst_i) {valid_q, valid_o, strobes_o, data_o} <= '0;
  end
endmodule
