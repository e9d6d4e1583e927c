// The rules of one AXI4-Stream interface, as assertions.
module bt_axis_checks #(
  parameter              Name  = "axis",
  parameter int unsigned Width = 8  // of TDATA, and of TKEEP if there is one
) (
  input logic             clk_i,
  input logic             rst_i,
  input logic             valid_i,
  input logic             ready_i,
  input logic [Width-1:0] data_i,
  input logic             last_i
);
`ifndef SYNTHESIS
  logic           stalled_q;
  logic [Width:0] beat_q;

  always @(posedge clk_i) begin
    stalled_q <= !rst_i && valid_i && !ready_i;
    beat_q    <= {data_i, last_i};
    if (!rst_i && stalled_q) begin
      valid_holds: assert (valid_i) else $error("dropped %0s_tvalid before %0s_tready", Name, Name);
      data_holds: assert ({data_i, last_i} === beat_q)
        else $error("changed %0s_tdata or %0s_tlast during a stall", Name, Name);
    end
  end
`endif
endmodule
