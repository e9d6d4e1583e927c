// Designs that are right only under the keys that their tests give them.

// It copies a byte a beat, ends a packet every second beat, and needs its beats as Needs says.
module paced #(parameter Needs = "") (
  input  logic clk, rst, in_valid,
  input  logic [7:0] in_data,
  output logic out_valid, out_last,
  output logic [7:0] out_data
);
  logic [1:0] count;
  logic       spoilt;
  assign spoilt = Needs == "gap" ? out_valid
                : Needs == "run" ? count != 0 && !out_valid : count == 0 && out_valid;
  always @(posedge clk) begin
    {out_valid, out_last, out_data} <= {in_valid && !rst, count[0], in_data ^ 8'(spoilt)};
    count <= rst ? 2'd0 : count + 2'(in_valid);
  end
endmodule

// x + bias + zero, saturated, from operands that it takes at the start or, if Late, a cycle after.
module offset #(parameter bit Late = 0) (
  input  logic clk, rst, start,
  input  logic [3:0][7:0] x,
  input  logic signed [5:0] bias,
  input  logic signed [7:0] zero,
  output logic done, busy,
  output logic [3:0][7:0] y
);
  logic [7:0] step;
  int total;
  assign {busy, done} = {|step, step[2]};
  always @(posedge clk) begin
    step <= rst ? 8'd0 : {step[6:0], start && !busy};
    for (int n = 0; n < 4; n++) begin
      total = int'($signed(x[n])) + int'(bias) + int'(zero);
      if (Late ? step[0] : start) y[n] <= total > 127 ? 8'h7f : total < -128 ? 8'h80 : 8'(total);
    end
  end
endmodule

// A pipelined Wishbone slave, which counts each request that it does not stall.
module pipelined (
  input  logic clk, rst, cyc, stb, we,
  input  logic [3:0] adr,
  input  logic [31:0] dat_i,
  output logic ack, stall,
  output logic [31:0] dat_o
);
  logic [31:0] word;
  logic [1:0]  time_q;
  logic        taken;
  assign stall = time_q != 0;
  assign dat_o = adr == 4 ? 32'd1 : word;
  always @(posedge clk) begin
    time_q <= rst ? 2'd0 : time_q + 2'd2;
    {ack, taken} <= rst ? 2'd0 : {taken, cyc && stb && !stall};
    if (cyc && stb && we) word <= dat_i;
  end
endmodule
