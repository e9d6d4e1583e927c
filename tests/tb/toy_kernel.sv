// y[i] = x[i] + table[i % 4] + offset, one a cycle. The upload holds the offset and then the
// number of a fault to commit, so that a single build shows every check failing.
module toy_kernel (
  input  logic              clk,
  input  logic              rst,
  input  logic              start,
  output logic              done,
  output logic        [5:0] x_addr,
  input  logic signed [7:0] x_dout,
  output logic        [5:0] y_addr,
  output logic              y_we,
  output logic signed [7:0] y_din,
  input  logic              cfg_valid,
  input  logic        [7:0] cfg_byte
);
  localparam logic [5:0] Size = 40;

  typedef enum logic [7:0] {
    None, ReadsOutside, WritesOutside, SkipsOne, WritesTwice, WritesWhileIdle, WritesAfterDone,
    DoneWithoutStart, DonePulses, DoneSticks, Hangs, Asserts, Fatal, Finishes, Spins,
    ResetMissesARegister, KeepsLastRun, SlowerAfterOtherData, UsesUnsetRegister, ReadsBeforeStart
  } fault_e;
  typedef enum logic [1:0] {Idle, Copy, Drain, Done} state_e;

  state_e     state_q;
  fault_e     fault;
  logic [7:0] table_q[4];
  logic [7:0] sum_q, last_q, offset_q, fault_q, unset_q, early_q, extra;
  logic [5:0] index_q, written_q;
  logic       write_q, armed_q, busy_q, dirty_q, ran_q, was_done_q, waited_q;

  initial begin
    $readmemh("weights/toy.mem", table_q);
    {armed_q, busy_q, dirty_q} = '0;
  end

  // The offset is the sum of all but the last byte, so that every byte counts.
  always @(posedge clk) begin
    if (cfg_valid) {sum_q, offset_q, fault_q} <= {sum_q + cfg_byte, sum_q, cfg_byte};
    if (cfg_valid) {armed_q, busy_q, dirty_q} <= 3'b100;
    else if (rst) dirty_q <= busy_q;
    else busy_q <= state_q inside {Copy, Drain};
    if (rst) sum_q <= '0;
  end
  assign fault = armed_q && !cfg_valid && !rst ? fault_e'(fault_q) : None;

  always_ff @(posedge clk) begin
    write_q    <= state_q == Copy;
    written_q  <= index_q;
    was_done_q <= state_q == Done;
    unset_q    <= unset_q;
    waited_q   <= state_q == Drain;
    if (write_q) last_q <= x_dout;
    case (state_q)
      Idle: begin
        early_q <= x_dout;
        if (start) state_q <= Copy;
      end
      Copy: begin
        index_q <= index_q == Size - 1 ? '0 : index_q + 1;
        if (index_q == Size - 1) state_q <= Drain;
      end
      Drain: begin
        if (fault != Hangs && (fault != SlowerAfterOtherData || !ran_q || waited_q)) state_q <= Done;
      end
      Done: begin
        ran_q <= 1'b1;
        if (!start && fault != DoneSticks) state_q <= Idle;
      end
    endcase
    if (rst) begin
      state_q <= Idle;
      {index_q, write_q, ran_q, last_q} <= '0;
    end
  end

  always_comb begin
    done   = state_q == Done;
    x_addr = index_q;
    y_addr = written_q;
    y_we   = write_q;
    extra  = '0;
    case (fault)
      ReadsOutside:         if (index_q == 7) x_addr = Size;
      WritesOutside:        if (written_q == 7) y_addr = Size;
      SkipsOne:             if (written_q == 7) y_we = 1'b0;
      WritesTwice:          if (written_q == 7) y_addr = 6;
      WritesWhileIdle:      if (state_q == Idle) y_we = 1'b1;
      WritesAfterDone:      if (done && was_done_q) y_we = 1'b1;
      DoneWithoutStart:     if (state_q == Idle) done = 1'b1;
      DonePulses:           if (was_done_q) done = 1'b0;
      ResetMissesARegister: extra = 8'(dirty_q);
      KeepsLastRun:         if (written_q == 0) extra = last_q;
      UsesUnsetRegister:    extra = unset_q;
      ReadsBeforeStart:     extra = early_q;
      default:              ;
    endcase
    y_din = x_dout + table_q[written_q[1:0]] + offset_q + extra;
  end

  always @(posedge clk) begin
    if (fault == Fatal && index_q == 7) $fatal(1, "the toy gives up");
    if (fault == Finishes && index_q == 7) $finish;
    if (fault == Spins && index_q == 7) begin
      $display("spinning");
      forever $fflush;
    end
  end

  seventh : assert property (@(posedge clk) disable iff (rst) fault == Asserts |-> index_q != 7)
  else $error("the index reached %0d", $sampled(index_q));
endmodule
