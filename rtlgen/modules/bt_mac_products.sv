// The MAC array's multipliers. Each product follows its two signed operands by two cycles.
module bt_mac_products #(
  parameter int unsigned Lanes       = 4,
  parameter int unsigned LutLanes    = 0,  // the last lanes, which use no DSP
  parameter int unsigned InputBits   = 8,
  parameter int unsigned WeightBits  = 8,
  parameter int unsigned ProductBits = InputBits + WeightBits,
  parameter bit          Ternary     = 0   // two-bit weights, and no multipliers
) (
  input  logic                   clk_i,
  input  logic [InputBits-1:0]   inputs_i  [Lanes],
  input  logic [WeightBits-1:0]  weights_i [Lanes],
  output logic [ProductBits-1:0] products_o[Lanes]
);
  logic [InputBits-1:0]   inputs_q  [Lanes];
  logic [WeightBits-1:0]  weights_q [Lanes];
  logic [ProductBits-1:0] products_d[Lanes];

  bt_register_array #(.Count(Lanes), .Width(InputBits)) u_inputs (
    .clk_i, .rst_i(1'b0), .enable_i(1'b1), .values_i(inputs_i), .values_o(inputs_q)
  );
  bt_register_array #(.Count(Lanes), .Width(WeightBits)) u_weights (
    .clk_i, .rst_i(1'b0), .enable_i(1'b1), .values_i(weights_i), .values_o(weights_q)
  );

  always_comb begin
    /*verilator unroll_disable*/
    for (int unsigned n = 0; n < Lanes; n++) begin
      if (Ternary) begin  // the weight's high bit counts -2, and its low bit 1
        products_d[n] = (weights_q[n][0] ? ProductBits'(signed'(inputs_q[n])) : '0)
                      - (weights_q[n][1] ? ProductBits'(signed'(inputs_q[n])) << 1 : '0);
      end else begin
        products_d[n] = ProductBits'(signed'(inputs_q[n])) * ProductBits'(signed'(weights_q[n]));
      end
    end
  end

  logic [ProductBits-1:0] chosen[Lanes];

  if (LutLanes > 0 && !Ternary) begin : gen_luts
    for (genvar n = 0; n < Lanes; n++) begin : gen_lane
      if (n + LutLanes < Lanes) begin : gen_dsp
        assign chosen[n] = products_d[n];
      end else begin : gen_lut
        logic unused_product;
        assign unused_product = ^products_d[n];

        bt_lut_multiply #(.InputBits(InputBits), .WeightBits(WeightBits), .ProductBits(ProductBits)) u_multiply (
          .clk_i, .input_i(inputs_i[n]), .weight_i(weights_i[n]), .product_o(chosen[n])
        );
      end
    end
  end else begin : gen_no_luts
    assign chosen = products_d;
  end

  bt_register_array #(.Count(Lanes), .Width(ProductBits)) u_products (
    .clk_i, .rst_i(1'b0), .enable_i(1'b1), .values_i(chosen), .values_o(products_o)
  );
endmodule
