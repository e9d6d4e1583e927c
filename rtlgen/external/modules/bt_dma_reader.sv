// The AXI4 read master. It cuts a command's runs into bursts, and gives each bus word that comes
// back with the place where it belongs in an on-chip memory.
//
// A burst that would end outside the region is not issued. After stop_i, what is outstanding is
// read and dropped, as AXI4 has no way to cancel it.
module bt_dma_reader
  import bt_dma_pkg::*;
#(
  parameter int unsigned Bytes = 8
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  logic [31:0]        base_i,
  input  logic [31:0]        size_i,      // a multiple of Bytes
  input  logic               start_i,
  input  command_t           command_i,   // must hold while it has further runs or words
  input  logic               by_byte_i,   // the target is activation memory
  input  logic               stop_i,
  output logic               idle_o,      // from the cycle after start_i
  output logic               outside_o,
  output logic               failed_o,
  output logic               valid_o,
  input  logic               ready_i,
  output logic [23:0]        target_o,
  output logic [7:0]         beat_o,      // of the target's word
  output logic [Bytes-1:0]   mask_o,
  output logic [8*Bytes-1:0] data_o,
  output logic               arvalid_o,
  input  logic               arready_i,
  output logic [31:0]        araddr_o,
  output logic [7:0]         arlen_o,
  input  logic               rvalid_i,
  output logic               rready_o,
  input  logic [8*Bytes-1:0] rdata_i,
  input  logic               rerror_i,
  input  logic               rlast_i
);
  localparam int unsigned LaneBits = $clog2(Bytes);

  typedef logic [AlignmentBits-1:0] low_t;
  typedef enum logic [1:0] {Idle, Measure, Check, Issue} state_e;
  typedef struct packed {
    logic [23:0]         target;  // of the first word's lane 0
    logic [LaneBits-1:0] first_lane;
    logic [LaneBits-1:0] last_lane;
  } burst_t;

  logic unused_command;
  assign unused_command = ^command_i;

  // Addresses ------------------------------------------------------------------------------------
  state_e                 state_q;
  logic [31:0]            run_q, at_q, left_q, runs_q;  // the last two are less one
  logic [23:0]            target_q;
  logic [AlignmentBits:0] reach, bytes_q;
  low_t                   last_q;  // the burst's last byte, within its aligned block
  logic                   fits, ends_run_q, is_last_run_q, outside_q, issues, crowded, drained;
  burst_t                 issued, burst;

  assign reach     = {1'b0, low_t'(at_q)} + {1'b0, low_t'(left_q)};
  assign fits      = left_q[31:AlignmentBits] == '0 && !reach[AlignmentBits];
  assign issues    = state_q == Issue && !outside_q && !arvalid_o && !crowded && !stop_i;
  assign outside_o = state_q == Issue && outside_q;
  assign issued    = {target_q - 24'(at_q[LaneBits-1:0]), at_q[LaneBits-1:0], last_q[LaneBits-1:0]};

  always_ff @(posedge clk_i) begin
    case (state_q)
      Idle: begin
        run_q    <= command_i.source;
        at_q     <= command_i.source;
        left_q   <= command_i.last_byte;
        runs_q   <= command_i.last_run;
        target_q <= command_i.target;
        if (start_i) state_q <= Measure;
      end
      Measure: begin
        last_q        <= fits ? low_t'(reach) : '1;
        ends_run_q    <= fits;
        is_last_run_q <= runs_q == '0;
        if (fits) run_q <= run_q + command_i.pitch;
        state_q <= Check;
      end
      Check: begin
        outside_q <= {at_q[31:AlignmentBits], last_q} >= size_i;
        bytes_q   <= {1'b0, last_q - low_t'(at_q)} + 1'b1;
        state_q   <= Issue;
      end
      default: if (issues) begin
        at_q     <= ends_run_q ? run_q : at_q + 32'(bytes_q);
        left_q   <= ends_run_q ? command_i.last_byte : left_q - 32'(bytes_q);
        runs_q   <= runs_q - 32'(ends_run_q);
        target_q <= target_q + 24'(bytes_q);
        state_q  <= state_e'(ends_run_q && is_last_run_q ? Idle : Measure);
      end
    endcase
    if (rst_i || stop_i) state_q <= Idle;

    if (!arvalid_o) begin
      araddr_o <= base_i + {at_q[31:LaneBits], LaneBits'(0)};
      arlen_o  <= 8'(last_q[AlignmentBits-1:LaneBits]) - 8'(at_q[AlignmentBits-1:LaneBits]);
    end
    arvalid_o <= !rst_i && (issues || (arvalid_o && !arready_i));
  end

  // Data -----------------------------------------------------------------------------------------
  logic [8*Bytes-1:0] data;
  logic [23:0]        next_target;
  logic               has_burst, has_data, is_last, is_error, advance, takes, first_q, fresh_q;

  assign advance = !valid_o || ready_i;
  assign takes   = advance && has_burst && has_data;
  assign idle_o  = state_q == Idle && drained && !valid_o;

  bt_fifo #(.Width($bits(burst_t)), .Depth(32), .Margin(1)) u_outstanding (
    .clk_i, .rst_i, .write_i(issues), .data_i(issued), .almost_full_o(crowded), .empty_o(drained),
    .valid_o(has_burst), .ready_i(takes && is_last), .data_o(burst)
  );
  bt_axis_register #(.Width(8 * Bytes + 2)) u_read_channel (
    .clk_i, .rst_i, .valid_i(rvalid_i), .ready_o(rready_o), .data_i({rlast_i, rerror_i, rdata_i}),
    .valid_o(has_data), .ready_i(advance && has_burst), .data_o({is_last, is_error, data})
  );

  assign next_target = target_o + (by_byte_i ? 24'(Bytes) : 24'(beat_o == command_i.last_beat));

  always_ff @(posedge clk_i) begin
    if (advance) valid_o <= takes;
    failed_o <= takes && is_error;
    if (takes) begin
      first_q  <= is_last;
      fresh_q  <= 1'b0;
      target_o <= fresh_q || (first_q && by_byte_i) ? burst.target : next_target;
      beat_o   <= fresh_q || beat_o == command_i.last_beat ? '0 : beat_o + 1'b1;
      mask_o   <= ({Bytes{1'b1}} << (first_q ? burst.first_lane : '0))
                & ({Bytes{1'b1}} >> (is_last ? ~burst.last_lane : '0));
      data_o   <= data ^ {Bytes{command_i.is_unsigned, 7'b0}};
    end
    if (start_i) {first_q, fresh_q} <= '1;
    if (rst_i) {valid_o, failed_o} <= '0;
  end
endmodule
