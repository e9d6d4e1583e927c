// A 3x3 SAME convolution for layer.toml, one tap every two cycles. It has one bug, which
// docs/own-design.md finds and fixes.
module my_conv (
  input  logic              clk,
  input  logic              reset_n,
  input  logic              start,
  output logic              done,
  output logic       [31:0] in_addr,
  input  logic signed [7:0] in_data,
  output logic       [31:0] out_addr,
  output logic              out_write,
  output logic signed [7:0] out_data
);
  localparam int Size = 6, Inputs = 2, Outputs = 3, Taps = 9 * Inputs;
  localparam int InputZero = -7, OutputZero = 4;

  byte weights[Outputs*Taps], shifts[Outputs];
  int  biases[Outputs], multipliers[Outputs];

  initial begin
    $readmemh("weights/layer_w.mem", weights);
    $readmemh("weights/layer_b.mem", biases);
    $readmemh("weights/layer_m0.mem", multipliers);
    $readmemh("weights/layer_sh.mem", shifts);
  end

  // Q0.31, for a shift of 1 or more: round the product, then shift with ties away from zero.
  function automatic byte requantise(int total, int multiplier, byte shift);
    longint high = (longint'(total) * multiplier + (64'sd1 <<< 30)) >>> 31;
    longint half = 64'sd1 <<< (shift - 1);
    longint code = ((high + half - longint'(high < 0)) >>> shift) + longint'(OutputZero);
    return code > 127 ? 127 : code < -128 ? -128 : byte'(code);
  endfunction

  enum logic [2:0] {Idle, Fetch, Add, Write, Done} state;
  int pixel, channel, tap, sum, row, column, value;
  logic in_image;

  assign row      = pixel / Size + tap / (3 * Inputs) - 1;
  assign column   = pixel % Size + tap / Inputs % 3 - 1;
  assign in_image = row >= 0 && row < Size && column >= 0 && column < Size;
  assign in_addr  = (row * Size + column) * Inputs + tap % Inputs;
  assign value    = in_image ? int'(in_data) : 0;

  assign out_addr  = pixel * Outputs + channel;
  assign out_write = state == Write;
  assign out_data  = requantise(sum + biases[channel], multipliers[channel], shifts[channel]);
  assign done      = state == Done;

  always_ff @(posedge clk) begin
    case (state)
      Idle: begin
        {pixel, channel, tap, sum} <= '0;
        if (start) state <= Fetch;
      end
      Fetch: state <= Add;
      Add: begin
        sum   <= sum + (value - InputZero) * weights[channel*Taps+tap];
        tap   <= (tap + 1) % Taps;
        state <= tap == Taps - 1 ? Write : Fetch;
      end
      Write: begin
        sum     <= 0;
        channel <= (channel + 1) % Outputs;
        if (channel == Outputs - 1) pixel <= pixel + 1;
        state <= out_addr == Size * Size * Outputs - 1 ? Done : Fetch;
      end
      default: if (!start) state <= Idle;
    endcase
    if (!reset_n) state <= Idle;
  end
endmodule
