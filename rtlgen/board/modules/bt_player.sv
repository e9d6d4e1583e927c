// Plays a list of steps into a DUT's inputs at full clock rate, and records its outputs.
//
// A step is {inputs, cycles - 1}, and holds the inputs for that many cycles. Its record is
// {outputs, moved}: the outputs just before its last rising edge, and whether a Steady output
// changed during it. The inputs keep their last value between runs.
module bt_player
  import bt_pkg::*;
#(
  parameter int unsigned           InputBits  = 1,
  parameter int unsigned           OutputBits = 1,
  parameter int unsigned           HoldBits   = 8,
  parameter int unsigned           Depth      = 2,
  parameter logic [InputBits-1:0]  InReset    = '0,  // the inputs until the first run
  parameter logic [OutputBits-1:0] Steady     = '0
) (
  input  logic                  clk_i,
  input  logic                  start_i,  // held until done_o
  input  word_index_t           steps_i,
  output logic                  done_o,
  input  host_t                 host_i,
  output logic [7:0]            host_byte_o,
  output logic [InputBits-1:0]  inputs_o,
  input  logic [OutputBits-1:0] outputs_i
);
  localparam int unsigned StepMemory = 0, RecordMemory = 1;
  localparam int unsigned StepBytes = (InputBits + HoldBits + 7) / 8;
  localparam int unsigned RecordBytes = (OutputBits + 1 + 7) / 8;
  localparam int unsigned AddrBits = index_bits(Depth);

  logic [8*StepBytes-1:0]   step;
  logic [8*RecordBytes-1:0] unused_record;
  logic [7:0]               step_byte, record_byte;
  logic [AddrBits:0]        fetches_q, records_q, steps;
  logic [HoldBits-1:0]      left_q;
  logic                     fetching, fetched_q, playing_q, advance, unused_spare;

  // verilator lint_off PROCASSINIT
  logic [InputBits-1:0] inputs_q = InReset;
  logic                 started_q = 1'b0;
  // verilator lint_on PROCASSINIT

  assign steps        = steps_i[AddrBits:0];
  assign unused_spare = ^{steps_i, step};
  assign fetching     = fetches_q != steps;
  assign advance      = !playing_q || left_q == '0;
  assign inputs_o     = inputs_q;

  always_ff @(posedge clk_i) begin
    started_q <= start_i;
    left_q    <= left_q - 1'b1;
    if (advance) begin
      fetches_q <= fetches_q + {{AddrBits{1'b0}}, fetching};
      {playing_q, fetched_q} <= {fetched_q, fetching};
      if (fetched_q && started_q) {inputs_q, left_q} <= step[InputBits+HoldBits-1:0];
    end
    if (!started_q) {fetches_q, fetched_q, playing_q} <= '0;
  end

  logic [OutputBits-1:0] sampled_q, outputs_q;
  logic [1:0]            begins_q, ends_q;  // a step's first and last cycle, one and two edges ago
  logic                  moved_q;

  always_ff @(posedge clk_i) begin
    {outputs_q, sampled_q} <= {sampled_q, outputs_i};
    begins_q  <= {begins_q[0], advance};
    ends_q    <= {ends_q[0], playing_q && advance};
    moved_q   <= !begins_q[1] && (moved_q || ((sampled_q ^ outputs_q) & Steady) != '0);
    records_q <= records_q + {{AddrBits{1'b0}}, ends_q[1]};
    done_o    <= start_i && started_q && records_q == steps;
    if (!started_q) {records_q, ends_q} <= '0;
  end

  bt_trace_memory #(.Bytes(StepBytes), .Depth(Depth)) u_steps (
    .clk_i, .host_i, .selected_i(host_i.select[StepMemory]), .host_byte_o(step_byte),
    .address_i(fetches_q[AddrBits-1:0]), .read_i(advance), .write_i(1'b0), .word_i('0), .word_o(step)
  );
  bt_trace_memory #(.Bytes(RecordBytes), .Depth(Depth)) u_records (
    .clk_i, .host_i, .selected_i(host_i.select[RecordMemory]), .host_byte_o(record_byte),
    .address_i(records_q[AddrBits-1:0]), .read_i(1'b0), .write_i(ends_q[1]),
    .word_i((8 * RecordBytes)'({outputs_q, moved_q})), .word_o(unused_record)
  );

  assign host_byte_o = step_byte | record_byte;
endmodule
