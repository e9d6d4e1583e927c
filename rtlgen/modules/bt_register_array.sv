// An array of registers, with one synchronous reset and one enable.
//
// The wide parts of the datapath compute their next values in a loop over an array, and store them
// here. Verilator turns such a loop and this one assignment into vector instructions, if the loop
// is marked unroll_disable. An instance or an assignment for each lane simulates several times slower.
module bt_register_array #(
  parameter int unsigned Count = 1,
  parameter int unsigned Width = 1
) (
  input  logic             clk_i,
  input  logic             rst_i,
  input  logic             enable_i,
  input  logic [Width-1:0] values_i[Count],
  output logic [Width-1:0] values_o[Count]
);
  always_ff @(posedge clk_i) begin
`ifdef __ICARUS__  // which cannot assign a whole array
    for (int n = 0; n < Count; n++) if (rst_i || enable_i) values_o[n] <= rst_i ? '0 : values_i[n];
`else
    if (rst_i) values_o <= '{default: '0};
    else if (enable_i) values_o <= values_i;
`endif
  end
endmodule
