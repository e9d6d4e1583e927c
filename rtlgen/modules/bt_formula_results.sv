// Turns the formula engine's results, one for each iteration, into a pass's output bytes.
//
// Of every `period` results, the last `interleave` are outputs. A sum, maximum or minimum is
// gathered here. Any other reduction goes round the ring: carried_o is what its next term reads.
module bt_formula_results
  import bt_pkg::*;
#(
  parameter int unsigned Width = 64
) (
  input  logic                    clk_i,
  input  logic                    rst_i,
  input  logic                    start_i,
  input  pass_t                   pass_i,
  input  logic                    valid_i,  // no more often than an output has bytes
  input  logic signed [Width-1:0] value_i,
  output logic signed [Width-1:0] carried_o,
  output logic                    finished_o,
  output logic                    valid_o,
  output logic [7:0]              byte_o,
  output logic                    last_o
);
  localparam int unsigned CountBits = 27;  // for the elements of any tensor
  localparam int unsigned WarmUpBits = 15;

  logic unused_pass;
  assign unused_pass = ^pass_i;

  logic signed [Width-1:0] start, gathered_q, gathered, output_q;
  logic [CountBits-1:0]    terms_q;  // still to come in this period
  logic [CountBits:0]      outputs_q;
  logic [WarmUpBits:0]     warm_up_q;
  logic [7:0]              pending_q;  // one bit for each byte still to go
  logic                    warm, completes, final_q;
  gather_e                 gather;

  assign start      = Width'(pass_i.start);
  assign gather     = gather_e'(pass_i.gather[$bits(gather_e)-1:0]);
  assign warm       = warm_up_q[WarmUpBits];
  assign completes  = warm && terms_q < pass_i.interleave[CountBits-1:0];
  assign carried_o  = valid_i && (completes || !warm) ? start : value_i;
  assign finished_o = valid_i && completes && outputs_q[CountBits];

  always_comb begin
    if (gather == GatherSum) gathered = gathered_q + value_i;
    else if (gather == GatherNone) gathered = value_i;
    else gathered = (value_i < gathered_q) == (gather == GatherMin) ? value_i : gathered_q;
  end

  always_ff @(posedge clk_i) begin
    pending_q <= pending_q >> 1;
    output_q  <= output_q >>> 8;
    if (start_i) begin
      warm_up_q  <= pass_i.warm_up[WarmUpBits:0];
      terms_q    <= pass_i.period[CountBits-1:0];
      outputs_q  <= pass_i.outputs[CountBits:0];
      gathered_q <= start;
    end else if (valid_i && !warm) begin
      warm_up_q <= warm_up_q - 1'b1;
    end else if (valid_i) begin
      terms_q    <= terms_q == '0 ? pass_i.period[CountBits-1:0] : terms_q - 1'b1;
      gathered_q <= completes ? start : gathered;
      if (completes) begin
        outputs_q <= outputs_q - 1'b1;
        output_q  <= gathered;
        pending_q <= pass_i.byte_mask[7:0];
        final_q   <= finished_o;
      end
    end
    if (rst_i) pending_q <= '0;
  end

  assign valid_o = pending_q[0];
  assign byte_o  = output_q[7:0];
  assign last_o  = valid_o && !pending_q[1] && final_q;
endmodule
