// The CRC-32 of zlib and Ethernet, a byte at a time. Both outputs settle within two cycles.
module bt_crc32 (
  input  logic        clk_i,
  input  logic        clear_i,
  input  logic        valid_i,
  input  logic [7:0]  byte_i,
  output logic [31:0] crc_o,
  output logic        sound_o   // the bytes so far end in their own CRC
);
  localparam logic [31:0] Polynomial = 32'hedb88320, Residue = 32'hdebb20e3;

  logic [31:0] state_d, state_q;

  always_comb begin
    state_d = state_q ^ 32'(byte_i);
    for (int n = 0; n < 8; n++) state_d = (state_d >> 1) ^ (Polynomial & {32{state_d[0]}});
  end

  always_ff @(posedge clk_i) begin
    if (clear_i) state_q <= '1;
    else if (valid_i) state_q <= state_d;
    sound_o <= state_q == Residue;
  end

  assign crc_o = ~state_q;
endmodule
