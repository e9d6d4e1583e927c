// The formula engine: runs a pass's program once for each iteration of its loops.
//
// It issues one instruction a cycle, and every instruction takes 11. There are no interlocks, as
// the generator overlaps successive iterations so that each operand is ready. There are no register
// names either: each result goes to the next entry of a ring, and an operand says how many
// instructions ago it was made. Stages below count the cycles since issue.
module bt_formula
  import bt_pkg::*;
#(
  parameter int unsigned Width         = 64,
  parameter int unsigned FactorBits    = 64,
  parameter int unsigned RingBits      = 8,
  parameter int unsigned Instructions  = 256,
  parameter int unsigned Pointers      = 8,   // the most reads in one program
  parameter int unsigned PointerBits   = 16,
  parameter int unsigned StrideWords   = 256,
  parameter int unsigned Constants     = 256,
  parameter int unsigned ConstantBits  = 32,
  parameter widths_t     CountBits     = {Levels{8'd16}},
  parameter int unsigned Banks         = 4,
  parameter int unsigned AddrBits      = 16,
  parameter int unsigned WriteBytes    = 0,
  parameter bit          ReadBack      = 0,
  parameter              Images        = ""
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  host_t                 host_i,
  output logic [7:0]            host_byte_o,
  input  logic                  start_i,
  input  pass_t                 pass_i,
  input  logic                  hold_i,
  output logic [AddrBits-1:0]   address_o,
  input  logic [Banks-1:0][7:0] window_i,
  output logic                  valid_o,
  output logic [7:0]            byte_o,
  output logic                  last_o
);
  localparam int unsigned LevelBits = $clog2(Levels + 1);
  localparam int unsigned PcBits = index_bits(Instructions);

  typedef struct packed {
    opcode_e    opcode;
    logic       is_result;
    logic [1:0] size;    // a load takes 2**size bytes
    logic [5:0] places;  // the result's right shift, or the left shift of a read's index
  } action_t;

  typedef struct packed {
    action_t             action;
    logic [RingBits-1:0] a;  // a distance, or one of the three numbers 0, 1 and -1, or the immediate
    logic [RingBits-1:0] b;
    logic [RingBits-1:0] c;
    logic [Width-1:0]    immediate;
  } instruction_t;

  logic [7:0] program_byte, stride_byte, constant_byte;
  assign host_byte_o = program_byte | stride_byte | constant_byte;

  // Stage 0: issue. The program runs on past the loops' end, until the last result is out ---------
  logic                 active_q, issue_q, ends_program, finished;
  logic [PcBits-1:0]    pc_q;
  logic [LevelBits-1:0] level_q;  // 0 in the first iteration; then 1 + the loop that has advanced
  logic [Levels-1:0]    unused_last;
  logic [Levels:0]      wraps;

  assign ends_program = pc_q == pass_i.program_last[PcBits-1:0];

  bt_counters #(.CountBits(CountBits)) u_counters (
    .clk_i, .start_i, .active_i(active_q), .step_i(issue_q && ends_program), .counts_i(pass_i.counts),
    .last_o(unused_last), .wraps_o(wraps)
  );

  always_ff @(posedge clk_i) begin
    active_q <= !rst_i && (start_i || (active_q && !finished));
    issue_q  <= active_q && !hold_i;
    if (start_i) begin
      pc_q    <= pass_i.program_first[PcBits-1:0];
      level_q <= '0;
    end else if (issue_q) begin
      pc_q <= ends_program ? pass_i.program_first[PcBits-1:0] : pc_q + 1'b1;
      for (int n = 0; n < Levels; n++) if (ends_program && wraps[n]) level_q <= LevelBits'(n + 1);
    end
  end

  logic [13:1] valid_q;  // by stage
  always_ff @(posedge clk_i) valid_q <= active_q ? {valid_q[12:1], issue_q} : '0;

  // Stage 2: decode ------------------------------------------------------------------------------
  instruction_t         instruction;
  logic                 ends_iteration;
  logic [LevelBits-1:0] level;

  bt_rom #(
    .Width($bits(instruction_t)), .Depth(Instructions), .WriteBytes(WriteBytes), .ReadBack(ReadBack),
    .Image({Images, "_f.mem"})
  ) u_instructions (
    .clk_i, .host_i, .selected_i(host_i.select[InstructionMemory]), .host_byte_o(program_byte),
    .read_i(active_q), .address_i(pc_q), .word_o(instruction)
  );
  bt_delay #(.Width(1 + LevelBits), .Cycles(RomLatency)) u_level (
    .clk_i, .rst_i(1'b0), .value_i({ends_program, level_q}), .value_o({ends_iteration, level})
  );

  // Stage 5: operands ----------------------------------------------------------------------------
  action_t          action, loading, finishing;
  logic [Width-1:0] a, b, c, carried;

  bt_formula_ring #(.Width(Width), .RingBits(RingBits)) u_ring (
    .clk_i, .start_i, .read_i(valid_q[2]), .immediate_i(instruction.immediate),
    .sources_i({instruction.a, instruction.b, instruction.c}), .operands_o({a, b, c}),
    .write_i(valid_q[13]), .result_i(carried)
  );
  bt_delay #(.Width($bits(action_t)), .Cycles(3)) u_action (
    .clk_i, .rst_i(1'b0), .value_i(instruction.action), .value_o(action)
  );

  // Stage 7: addresses ---------------------------------------------------------------------------
  logic [PointerBits-1:0] address;
  logic [Width-1:0]       index;
  logic                   reads;

  assign index = a + c;
  assign reads = instruction.action.opcode == OpLoad || instruction.action.opcode == OpLookUp;

  bt_formula_pointers #(
    .Pointers(Pointers), .Width(PointerBits), .StrideWords(StrideWords),
    .WriteBytes(WriteBytes), .ReadBack(ReadBack), .Image({Images, "_s.mem"})
  ) u_pointers (
    .clk_i, .host_i, .host_byte_o(stride_byte), .start_i, .base_i(pass_i.stride_base),
    .reads_i(valid_q[2] && reads), .ends_iteration_i(valid_q[2] && ends_iteration), .level_i(level),
    .index_i(PointerBits'(index) << action.places[1:0]), .address_o(address)
  );
  assign address_o = address[AddrBits-1:0];

  // Stage 12: the three kinds of result ----------------------------------------------------------
  logic [ConstantBits-1:0] entry, late_entry;
  logic [Width-1:0]        computed, result_q;
  logic [63:0]             bytes;

  bt_rom #(
    .Width(ConstantBits), .Depth(Constants), .WriteBytes(WriteBytes), .ReadBack(ReadBack),
    .Image({Images, "_k.mem"})
  ) u_constants (
    .clk_i, .host_i, .selected_i(host_i.select[ConstantMemory]), .host_byte_o(constant_byte),
    .read_i(active_q), .address_i(address[index_bits(Constants)-1:0]), .word_o(entry)
  );
  bt_delay #(.Width(ConstantBits), .Cycles(WindowLatency - RomLatency)) u_entry (
    .clk_i, .rst_i(1'b0), .value_i(entry), .value_o(late_entry)
  );
  bt_formula_alu #(.Width(Width), .FactorBits(FactorBits)) u_alu (
    .clk_i, .enable_i(active_q), .opcode_i(action.opcode), .places_i(action.places),
    .a_i(a), .b_i(b), .c_i(c), .value_o(computed)
  );
  bt_delay #(.Width($bits(action_t)), .Cycles(2 + WindowLatency)) u_loading (
    .clk_i, .rst_i(1'b0), .value_i(action), .value_o(loading)
  );

  assign bytes = 64'(window_i);
  always_ff @(posedge clk_i) begin
    finishing <= loading;
    if (loading.opcode == OpLookUp) result_q <= Width'(signed'(late_entry));
    else if (loading.opcode != OpLoad) result_q <= computed;
    else if (loading.size == 2'd0) result_q <= Width'(signed'(bytes[7:0]));
    else if (loading.size == 2'd1) result_q <= Width'(signed'(bytes[15:0]));
    else if (loading.size == 2'd2) result_q <= Width'(signed'(bytes[31:0]));
    else result_q <= Width'(bytes);
  end

  // Stage 13: write back, and gather the outputs -------------------------------------------------
  bt_formula_results #(.Width(Width)) u_results (
    .clk_i, .rst_i, .start_i, .pass_i, .valid_i(active_q && valid_q[13] && finishing.is_result),
    .value_i(result_q), .carried_o(carried), .finished_o(finished), .valid_o, .byte_o, .last_o
  );

  logic unused_bits;
  assign unused_bits = ^{finishing, wraps[Levels], window_i, bytes, index};
endmodule
