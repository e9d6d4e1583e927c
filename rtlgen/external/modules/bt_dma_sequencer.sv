// Runs an image: checks its header, then fetches and carries out its commands in order.
//
// The compiler has worked out every hazard. A command waits until so many passes have finished,
// and a pass waits until a command releases it. The first error stops the run, which ends once
// nothing is outstanding on the bus.
module bt_dma_sequencer
  import bt_dma_pkg::*;
#(
  parameter int unsigned Bytes  = 8,
  parameter logic [31:0] CoreId = 0
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic [31:0]        base_i,
  input  logic [31:0]        size_i,
  input  logic               start_i,
  input  error_e             fault_i,     // from the host or the bus, for one cycle
  input  logic               quiet_i,     // no write is outstanding
  output logic               busy_o,
  output logic               stops_o,     // high whenever no run is under way, too
  output logic               done_o,      // for one cycle
  output error_e             error_o,
  input  logic               finished_i,  // a pass
  input  logic               stored_i,
  output logic               waits_o,
  output logic [31:0]        passes_o,
  output logic               reads_o,     // the rest are bt_dma_reader's
  output command_t           command_o,
  input  logic               idle_i,
  input  logic               valid_i,
  input  logic [8*Bytes-1:0] data_i
);
  typedef enum logic [3:0] {Idle, Region, Fetch, Fetching, Check, Wait, Load, Loading, Stop} state_e;

  state_e      state_q;
  command_t    command_q;
  header_t     header;
  error_e      refusal_q, error;
  logic [31:0] pointer_q, released_q, stores_q;
  logic        at_header_q, loads_q, ready_q, bad_region_q;

  logic unused_header;
  assign unused_header = ^header.for_software;

  assign header  = command_q;
  assign busy_o  = state_q != Idle;
  assign reads_o = state_q == Fetch || state_q == Load;
  assign done_o  = state_q == Stop && idle_i && quiet_i;

  always_comb begin
    command_o = command_q;
    if (!loads_q) begin
      command_o.source      = pointer_q;
      command_o.last_byte   = $bits(command_t) / 8 - 1;
      command_o.last_run    = '0;
      command_o.select      = '0;
      command_o.is_unsigned = 1'b0;
    end
  end

  always_comb begin
    error = fault_i;
    if (state_q == Region && bad_region_q) error = BadRegion;
    if (state_q == Check && fault_i == None) error = refusal_q;
  end

  always_ff @(posedge clk_i) begin
    bad_region_q <= base_i[AlignmentBits-1:0] != '0 || 33'(base_i) + 33'(size_i) > 33'h1_0000_0000
                 || size_i < $bits(header_t) / 8;
    if (header.magic != ImageMagic) refusal_q <= NotAnImage;
    else if (header.format != ImageFormat) refusal_q <= WrongFormat;
    else if (header.core != CoreId) refusal_q <= WrongCore;
    else refusal_q <= error_e'(header.region_bytes > size_i ? BadRegion : None);

    if (valid_i && !loads_q) command_q <= {data_i, command_q[$bits(command_t)-1:8*Bytes]};
    ready_q <= passes_o >= command_q.after_passes && stores_q >= command_q.after_stores;
    waits_o <= stops_o || released_q == passes_o;
    if (finished_i) passes_o <= passes_o + 1'b1;
    if (stored_i) stores_q <= stores_q + 1'b1;

    case (state_q)
      Idle: if (start_i) begin
        {pointer_q, released_q, stores_q, passes_o, loads_q} <= '0;
        at_header_q <= 1'b1;
        error_o     <= None;
        state_q     <= Region;
      end
      Region: begin
        stops_o <= 1'b0;
        state_q <= Fetch;
      end
      Fetch: begin
        pointer_q <= pointer_q + $bits(command_t) / 8;
        state_q   <= Fetching;
      end
      Fetching: if (idle_i) state_q <= state_e'(at_header_q ? Check : Wait);
      Check: begin
        pointer_q   <= header.commands;
        at_header_q <= 1'b0;
        state_q     <= Fetch;
      end
      Wait: if (ready_q) begin
        loads_q <= 1'b1;
        stops_o <= command_q.is_last;
        state_q <= state_e'(command_q.is_last ? Stop : Load);
      end
      Load: state_q <= Loading;
      Loading: if (idle_i) begin
        released_q <= released_q + 32'(command_q.releases);
        loads_q    <= 1'b0;
        state_q    <= Fetch;
      end
      default: if (done_o) state_q <= Idle;
    endcase

    if (busy_o && !done_o && error != None) begin
      if (error_o == None) error_o <= error;
      stops_o <= 1'b1;
      state_q <= Stop;
    end
    if (rst_i) begin
      {passes_o, loads_q} <= '0;
      stops_o <= 1'b1;
      error_o <= None;
      state_q <= Idle;
    end
  end
endmodule
