// Delays a value by Cycles cycles. Tie rst_i low for data that needs no reset.
module bt_delay #(
  parameter int unsigned Width  = 1,
  parameter int unsigned Cycles = 1
) (
  input  logic             clk_i,
  input  logic             rst_i,
  input  logic [Width-1:0] value_i,
  output logic [Width-1:0] value_o
);
  for (genvar n = 0; n < Cycles; n++) begin : gen_stage
    logic [Width-1:0] value_q;
    if (n == 0) begin : gen_first
      always_ff @(posedge clk_i) value_q <= rst_i ? '0 : value_i;
    end else begin : gen_next
      always_ff @(posedge clk_i) value_q <= rst_i ? '0 : gen_stage[n-1].value_q;
    end
  end

  assign value_o = gen_stage[Cycles-1].value_q;
endmodule
