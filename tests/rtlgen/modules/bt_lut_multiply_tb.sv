// Tries every pair of operands, at each pair of widths that the MAC array can have.
module bench;
  localparam int Count = 1 << 18;
  localparam int InputBits[5] = '{8, 8, 8, 9, 8};
  localparam int WeightBits[5] = '{8, 4, 2, 9, 8};
  localparam int ProductBits[5] = '{16, 12, 10, 18, 9};  // the last is cut to a narrow accumulator

  logic clk = 0;
  int cycle = 0;

  always #1 clk = !clk;

  for (genvar n = 0; n < 5; n++) begin : gen_size
    logic signed [InputBits[n]-1:0]  x;
    logic signed [WeightBits[n]-1:0] w;
    logic [ProductBits[n]-1:0]       product, expected;

    assign {x, w} = cycle;
    bt_lut_multiply #(InputBits[n], WeightBits[n], ProductBits[n]) dut (
      .clk_i(clk), .input_i(x), .weight_i(w), .product_o(product)
    );

    always @(posedge clk) begin
      expected <= int'(x) * int'(w);
      if (cycle > 0 && product !== expected) $fatal(1, "wrong product %h, not %h", product, expected);
    end
  end

  always @(posedge clk) begin
    cycle <= cycle + 1;
    if (cycle == Count + 1) begin
      $display("PASS: %0d pairs", Count);
      $finish;
    end
  end
endmodule
