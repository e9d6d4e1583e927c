// Every operator that proofs model, at mixed widths and signs. No input makes an X.
module operators (
  input  logic              clk,
  input  logic signed [6:0] a,
  input  logic signed [4:0] b,
  input  logic        [8:0] u,
  input  logic        [2:0] n,
  output logic        [9:0] y0, y1, y2, y3, y4, y5, y6, y7, y8, y9, y10, y11, y12, y13, y14, y15,
  output logic       [15:0] flags
);
  logic [9:0] cells[8], table_q[4];
  logic [23:0] wide;
  initial table_q = '{10'd7, 10'd900, 10'd33, 10'd512};

  assign wide = {u, a, b, n};
  assign y0 = a + b;
  assign y1 = a - u;
  assign y2 = a * b;
  assign y3 = a / (b | 5'sd1);
  assign y4 = a % (b | 5'sd1);
  assign y5 = u / {n, 1'b1} + u % {n, 1'b1};
  assign y6 = a >>> n;
  assign y7 = (a >> n) ^ (u >>> n);
  assign y8 = a <<< n;
  assign y9 = -a & ~b | (a ~^ u);
  assign y10 = wide[n+:10];
  assign y11 = u >> a;
  assign flags = {a < b, a <= b, a > u, a >= b, a == b, u != a, &n, |u, ^a, ~^u, !b, a && n, b || n,
                  u < n, a < 0, wide[n]};

  always_comb begin
    case (n)
      0, 3:    y12 = 10'(a);
      5:       y12 = 10'(u);
      default: y12 = 10'(b);
    endcase
    y13 = 10'(u);
    y13[n] = a[0];
  end

  always_ff @(posedge clk) begin
    if (a[0]) cells[n][4:0] <= b;
    else cells[n] <= 10'(u);
    y14 <= cells[n];
  end
  assign y15 = table_q[n[1:0]];
endmodule
