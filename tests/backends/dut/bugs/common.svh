// What the designs here share. bug.mem chooses a bug, so that one build serves all; 0 is none.
localparam int N = 10, M = 6;
logic [7:0] chosen[1], bug;
initial $readmemh("bug.mem", chosen);
assign bug = chosen[0];

function automatic logic [7:0] requantize(int total, int multiplier, int shift, int zero, int fault);
  longint product, high, code;
  product = longint'(total) * longint'(multiplier);
  high = (product + (64'sd1 <<< 30)) >>> 31;
  if (fault == 101) high = product >>> 31;
  if (fault == 102 && product < 0) high = (product + (64'sd1 <<< 30) - 1) >>> 31;
  code = high;
  if (shift > 0) begin
    code = high + (64'sd1 <<< (shift - 1));
    if (high < 0 && fault != 103) code = code - 1;
    if (fault == 104) code = high;
    code = code >>> shift;
  end
  if (fault == 105) code = (product + (64'sd1 <<< (30 + shift))) >>> (31 + shift);
  if (fault != 106) code = code + longint'(zero);
  if (fault == 107 || (fault == 108 && code == 128) || (fault == 109 && code == -129)) return 8'(code);
  if (fault == 110 && code < -127) return 8'h81;
  if (fault == 111) code = longint'($signed(code[9:0]));
  return code > 127 ? 8'h7f : code < -128 ? 8'h80 : 8'(code);
endfunction

function automatic int product(logic [7:0] x, logic [7:0] w, int fault);
  int value, weight;
  value  = int'($signed(x));
  weight = int'($signed(w));
  if (fault == 121) value = int'(x);
  if (fault == 122) weight = int'(w);
  if (fault != 123) value = value + 3;
  if (fault == 124) value = int'($signed(value[7:0]));
  if (fault == 125 && weight == -128) weight = 128;
  return value * weight;
endfunction

function automatic int biased(int sum, int bias, int fault);
  if (fault == 131) return sum;
  if (fault == 132) return sum + int'($signed(bias[7:0]));
  if (fault == 133) return sum + int'($signed(bias[11:0]));
  if (fault == 134) return int'($signed(sum[16:0])) + bias;
  if (fault == 135) return sum + int'($signed(bias[15:0]));
  return sum + bias;
endfunction

`define LAYER \
  logic [7:0] weights[0:N*M-1]; \
  logic [31:0] biases[0:M-1]; \
  initial $readmemh("weights/layer_w.mem", weights); \
  initial $readmemh("weights/layer_b.mem", biases);
`define OUTPUT(sum, channel) requantize(biased(sum, biases[channel], bug), 1518500250, 7, 5, bug)
