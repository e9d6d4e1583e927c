// Carries out the host's requests; rtlgen/board/protocol.py gives their layout.
//
// It needs no buffer and no timer. A header has a CRC of its own, so data is written as it arrives,
// to a range that is known to be right. A flag abandons whatever was going on.
module bt_link
  import bt_pkg::*;
#(
  parameter int unsigned ClocksPerBit = 8,
  parameter logic [7:0]  Version      = 1
) (
  input  logic        clk_i,
  input  logic        rst_i,
  input  logic        rx_i,
  output logic        tx_o,
  output logic        in_memory_o,  // host_o is in use
  output logic [7:0]  memory_o,     // whose number is this; host_o.select has the core's
  output host_t       host_o,
  input  logic [7:0]  host_byte_i,
  input  logic        host_waits_i, // a memory is slower than Settle
  output logic        hello_o,      // these two for one cycle
  output logic        run_o,
  output word_index_t passes_o,
  input  logic        running_i,
  input  logic [31:0] cycles_i,
  output logic        busy_o,
  output logic        damaged_o     // a request has failed its CRC since the last Hello
);
  localparam logic [7:0] Hello = 0, Run = 2, Read = 3, Write = 4, Checksum = 5;  // 1 only polls

  typedef struct packed {
    logic [15:0] last_byte;
    word_index_t last_word;
    word_index_t first_word;
    logic [7:0]  memory;
    logic [7:0]  command;
    logic [7:0]  sequence_number;
  } header_t;

  localparam int unsigned HeaderBytes = $bits(header_t) / 8;
  localparam int unsigned CrcBytes = 4;
  localparam int unsigned ReplyBytes = 7;
  localparam int unsigned Settle = 9;  // cycles after any move: more than any memory on chip takes

  typedef enum logic [3:0] {
    Idle,
    TakeHeader,
    CheckHeader,
    TakeData,
    TakeCrc,
    CheckData,
    Sum,
    Summed,
    Open,
    SendReply,
    SendData,
    SendCrc,
    Close
  } state_e;

  state_e            state_d, state_q;
  header_t           header_q;
  logic [3:0]        count_q;  // moves in this state
  logic [Settle-1:0] moved_q;
  logic              move, move_q, got_flag, got_byte, can_send, sound, last, last_q;
  logic              taking, sending, refuses, fresh_q, running_q, refused_q, bad_data_q;
  logic [7:0]        got, byte_q, command, status;
  logic [31:0]       crc, value_q;
  word_index_t       word;
  byte_index_t       byte_index;

  assign command = header_q.command;
  assign refuses = command > Checksum || (running_i && command >= Read);
  assign status  = 8'({bad_data_q, refused_q, running_q, fresh_q});
  assign taking  = state_q inside {TakeHeader, TakeData, TakeCrc};
  assign sending = state_q inside {Open, SendReply, SendData, SendCrc, Close};
  assign move    = taking ? got_byte : state_q != Idle && moved_q == '0 && !host_waits_i && (can_send || !sending);

  always_comb begin
    state_d = state_q;
    case (state_q)
      TakeHeader: if (count_q == 4'(HeaderBytes + CrcBytes - 1)) state_d = CheckHeader;
      CheckHeader: begin
        if (!sound) state_d = Idle;
        else if (command == Write && !refuses) state_d = TakeData;
        else if (command == Checksum && !refuses) state_d = Sum;
        else state_d = Open;
      end
      TakeData:  if (last_q) state_d = TakeCrc;
      TakeCrc:   if (count_q == 4'(CrcBytes - 1)) state_d = CheckData;
      CheckData: state_d = Open;
      Sum:       if (last_q) state_d = Summed;
      Summed:    state_d = Open;
      Open:      state_d = SendReply;
      SendReply: if (count_q == 4'(ReplyBytes - 1)) state_d = command == Read && !refused_q ? SendData : SendCrc;
      SendData:  if (last_q) state_d = SendCrc;
      SendCrc:   if (count_q == 4'(CrcBytes - 1)) state_d = Close;
      default:   state_d = Idle;
    endcase
  end

  // A move takes two cycles: one to pick its byte, and one, with move_q, to act on it.
  logic       accepts, repeats;
  logic [1:0] tag_q;  // of the latest Run: a second run would move a model's state on again
  assign repeats = tag_q != '0 && tag_q == header_q.memory[1:0];
  assign accepts = move_q && state_q == CheckHeader && sound;

  always_ff @(posedge clk_i) begin
    move_q  <= move && !got_flag;
    moved_q <= {moved_q[Settle-2:0], move};
    last_q  <= last;
    case (state_q)
      SendReply:     byte_q <= 8'({value_q, status, header_q.sequence_number, Version} >> {count_q[2:0], 3'b0});
      SendCrc:       byte_q <= 8'(crc >> {count_q[1:0], 3'b0});
      SendData, Sum: byte_q <= host_byte_i;
      default:       byte_q <= got;
    endcase

    if (move_q) begin
      state_q <= state_d;
      count_q <= state_d == state_q ? count_q + 1'b1 : '0;
      if (state_q == TakeHeader && count_q < 4'(HeaderBytes)) header_q <= {byte_q, header_q[$bits(header_t)-1:8]};
      if (state_q == CheckHeader) {value_q, refused_q, bad_data_q} <= {cycles_i, refuses, 1'b0};
      // Taken with the count, so that a reply which says the run is over holds all its cycles.
      if (state_q == CheckHeader) running_q <= command == Run || (running_i && command != Hello);
      if (state_q == CheckData) bad_data_q <= !sound;
      if (state_q == Summed) value_q <= crc;
      if (state_q inside {CheckHeader, CheckData} && !sound) damaged_o <= 1'b1;
    end

    hello_o <= accepts && command == Hello;
    run_o   <= accepts && command == Run && !repeats;
    if (run_o) tag_q <= header_q.memory[1:0];
    if (hello_o || rst_i) tag_q <= '0;
    if (hello_o) {fresh_q, damaged_o} <= '0;
    if (got_flag) {state_q, count_q} <= {TakeHeader, 4'd0};
    if (rst_i) {state_q, move_q, hello_o, run_o, damaged_o, fresh_q} <= {Idle, 5'b00001};
  end

  bt_framing #(.ClocksPerBit(ClocksPerBit)) u_framing (
    .clk_i, .rst_i, .rx_i, .tx_o, .got_flag_o(got_flag), .got_byte_o(got_byte), .byte_o(got),
    .ready_o(can_send), .send_i(move_q && sending), .is_flag_i(state_q inside {Open, Close}), .byte_i(byte_q)
  );
  bt_crc32 u_crc (
    .clk_i, .byte_i(byte_q), .crc_o(crc), .sound_o(sound),
    .clear_i(got_flag || state_q == Open || (accepts && command == Checksum)),
    .valid_i(move_q && (taking || state_q inside {Sum, SendReply, SendData}))
  );

  logic    walking, unused_last_byte;
  select_t select_q;

  assign walking          = state_q inside {TakeData, Sum, SendData};
  assign unused_last_byte = ^header_q.last_byte;

  bt_host_walk u_walk (
    .clk_i, .start_i(state_q == CheckHeader), .step_i(move_q && walking),
    .first_word_i(header_q.first_word), .last_word_i(header_q.last_word),
    .last_byte_i(byte_index_t'(header_q.last_byte)), .word_o(word), .byte_o(byte_index), .last_o(last)
  );

  logic write_q;
  always_ff @(posedge clk_i) begin
    in_memory_o <= walking;
    select_q    <= walking ? select_t'(1) << header_q.memory : '0;
    write_q     <= got_byte && state_q == TakeData;
  end

  assign host_o   = '{select_q, word, byte_index, write_q, bus_word_t'(byte_q)};
  assign memory_o = header_q.memory;
  assign passes_o = header_q.first_word;
  assign busy_o   = state_q != Idle;
endmodule
