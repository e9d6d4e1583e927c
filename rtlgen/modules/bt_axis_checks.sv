// The rules of one AXI4-Stream interface, as assertions.
module bt_axis_checks #(
  parameter Name = "axis"
) (
  input logic       clk_i,
  input logic       rst_i,
  input logic       valid_i,
  input logic       ready_i,
  input logic [7:0] data_i,
  input logic       last_i
);
`ifndef SYNTHESIS
  default clocking @(posedge clk_i); endclocking

  valid_holds: assert property (disable iff (rst_i) valid_i && !ready_i |=> valid_i)
    else $error("dropped %0s_tvalid before %0s_tready", Name, Name);
  data_holds: assert property (disable iff (rst_i) valid_i && !ready_i |=> $stable({data_i, last_i}))
    else $error("changed %0s_tdata or %0s_tlast during a stall", Name, Name);
`endif
endmodule
