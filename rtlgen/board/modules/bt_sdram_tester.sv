// Tests the SDRAM at its own speed, which is far above the link's.
//
// It fills words 0 to last_i, each with seed_i XOR its folded address, or else verifies them.
// Odd words have their other bits inverted too, so that most data lines switch in every cycle.
module bt_sdram_tester #(
  parameter int unsigned WordBytes = 2,
  parameter int unsigned AddrBits  = 24
) (
  input  logic                   clk_i,
  input  logic                   start_i,  // held until done_o
  input  logic                   verifies_i,
  input  logic [AddrBits-1:0]    last_i,
  input  logic [8*WordBytes-1:0] seed_i,
  output logic                   done_o,
  output logic [31:0]            wrong_o,  // the words that the latest run found wrong,
  output logic [AddrBits-1:0]    wrong_address_o,  // and the first of them
  output logic [8*WordBytes-1:0] wrong_data_o,
  output logic                   valid_o,
  input  logic                   ready_i,
  output logic                   write_o,
  output logic [AddrBits-1:0]    address_o,
  output logic [8*WordBytes-1:0] data_o,
  input  logic                   valid_i,
  input  logic [8*WordBytes-1:0] data_i
);
  typedef logic [8*WordBytes-1:0] word_t;

  function automatic word_t pattern(logic [AddrBits-1:0] address);
    pattern = seed_i ^ {{$bits(word_t) - 1{address[0]}}, 1'b0};
    for (int n = 0; n < AddrBits; n += $bits(word_t)) pattern ^= word_t'(32'(address) >> n);
  endfunction

  logic [AddrBits-1:0] checks_q;
  logic                started_q, asked_q, checked_q, differs_q, found_q, verifies;

  assign verifies  = started_q && verifies_i;
  assign valid_o   = started_q && !asked_q;
  assign write_o   = !verifies_i;
  assign data_o    = pattern(address_o);

  always_ff @(posedge clk_i) begin
    started_q <= start_i;
    done_o    <= start_i && started_q && (verifies ? checked_q : asked_q);
    if (ready_i) begin
      address_o <= address_o + 1'b1;
      if (address_o == last_i) asked_q <= 1'b1;
    end

    differs_q <= verifies && valid_i && data_i != pattern(checks_q);
    if (verifies && valid_i) begin
      checks_q  <= checks_q + 1'b1;
      checked_q <= checks_q == last_i;
      if (!found_q && !differs_q) {wrong_address_o, wrong_data_o} <= {checks_q, data_i};
    end
    if (differs_q) {found_q, wrong_o} <= {1'b1, wrong_o + 1'b1};

    if (!started_q) {address_o, checks_q, asked_q, checked_q, found_q} <= '0;
    if (start_i && !started_q) wrong_o <= '0;
  end
endmodule
