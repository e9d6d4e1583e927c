// A pulsed start, a 16-bit input RAM with two cycles of latency, and byte enables on the output's.
module ram (
  input  logic        clk, rst, start,
  output logic        done, in_en,
  output logic [2:0]  in_addr,
  input  logic [15:0] in_rdata,
  output logic [3:0]  out_addr, out_we,
  output logic [31:0] out_wdata
);
  `include "common.svh"
  `LAYER
  localparam int Idle = 0, Read = 1, Wait = 2, Add = 3, Write = 4;
  logic [2:0] state, i, o;
  logic [7:0] idle;
  logic [1:0] runs;
  logic       writes;
  int         sum;

  assign in_en     = state == Read && !(bug == 1 && i == 0 && o == 3);
  assign in_addr   = i + 3'(bug == 2 && i == 4);
  assign writes    = (state == Write && !(bug == 3 && o == 4)) || (bug == 4 && idle == 200);
  assign out_addr  = {1'b0, o} + (bug == 5 && o == 5 ? 4'd4 : 4'd0);
  assign out_we    = !writes ? 4'd0 : bug == 6 ? 4'hf : 4'd1 << o[1:0];
  assign out_wdata = {4{`OUTPUT(sum, o)}};

  always @(posedge clk) begin
    done <= bug == 7 && idle == 100;
    idle <= state != Idle ? 8'd1 : idle + 8'(idle != 0);
    case (state)
      Idle: if (start) begin
        {state, i, o, runs} <= {3'(Read), 6'd0, runs + 2'd1};
        if (bug != 8) sum <= bug == 9 && runs == 3 ? 500 : 0;
      end
      Read: state <= bug == 10 ? Add : Wait;
      Wait: state <= Add;
      Add: begin
        sum <= sum + product(in_rdata[7:0], weights[N*o+2*i], bug) + product(in_rdata[15:8], weights[N*o+2*i+1], bug);
        {state, i} <= i == 4 ? {3'(Write), 3'd0} : {3'(Read), i + 3'd1};
      end
      default: begin
        {sum, state, o} <= o == M - 1 ? {32'd0, 3'(Idle), 3'd0} : {32'd0, 3'(Read), o + 3'd1};
        done <= o == (bug == 11 ? M - 2 : M - 1) && !(bug == 12 && sum > 60000);
      end
    endcase
    if (rst) {state, done, idle, runs} <= '0;
  end
endmodule
