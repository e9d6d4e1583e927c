// A signed multiplier built of LUTs, for a lane that has no DSP. product_o follows by one cycle.
//
// Each two bits of the weight select a multiple of the input, and the next cycle adds those rows.
// Synthesis shares the multiples between all the lanes that have the same input.
module bt_lut_multiply #(
  parameter int unsigned InputBits   = 8,
  parameter int unsigned WeightBits  = 8,
  parameter int unsigned ProductBits = InputBits + WeightBits
) (
  input  logic                   clk_i,
  input  logic [InputBits-1:0]   input_i,
  input  logic [WeightBits-1:0]  weight_i,
  output logic [ProductBits-1:0] product_o
);
  localparam int unsigned Rows = (WeightBits + 1) / 2;
  localparam int unsigned RowBits = InputBits + 2;

  logic [2*Rows-1:0]  digits, low_bits;
  logic [RowBits-1:0] once;

  assign digits = (2 * Rows)'(signed'(weight_i));
  assign once   = RowBits'(signed'(input_i));

  for (genvar n = 0; n < Rows; n++) begin : gen_row
    logic [RowBits-1:0] for_2, for_3, row_q, total;

    // The top digit is signed, so there 2 stands for -2 and 3 for -1.
    assign for_3 = n < Rows - 1 ? once + (once << 1) : '0 - once;
    assign for_2 = (n < Rows - 1 ? once : for_3) << 1;

    always_ff @(posedge clk_i) begin
      row_q <= digits[2*n+1] ? (digits[2*n] ? for_3 : for_2) : (digits[2*n] ? once : '0);
    end

    // Each row settles two bits of the product, and carries the rest of its total to the next.
    if (n == 0) begin : gen_first
      assign total = row_q;
    end else begin : gen_next
      assign total = row_q + RowBits'(signed'(gen_row[n-1].total[RowBits-1:2]));
    end
    assign low_bits[2*n+:2] = total[1:0];
  end

  assign product_o = ProductBits'({gen_row[Rows-1].total[RowBits-1:2], low_bits});
endmodule
