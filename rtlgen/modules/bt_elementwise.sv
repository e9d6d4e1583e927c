// The units that work beside the MAC array, each left out unless a pass uses it. values_o is the
// chosen unit's first beat five cycles after a tile's last step, and zero if none is chosen.
module bt_elementwise
  import bt_pkg::*;
#(
  parameter int unsigned Lanes      = 4,
  parameter int unsigned Beat       = 1,
  parameter int unsigned SumBits    = 32,
  parameter bit          HasMax     = 1,
  parameter bit          HasProduct = 1,
  parameter int unsigned IndexBits  = 16,  // 0 here, or in the next two, leaves that unit out
  parameter int unsigned TablePages = 1,
  parameter int unsigned PairTables = 1,
  parameter int unsigned TableBits  = 8,
  parameter bit          Writable   = 0,
  parameter              Images     = ""
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  logic [1:0]            upload_i,
  input  logic [7:0]            upload_byte_i,
  input  logic                  start_i,
  input  pass_t                 pass_i,
  input  step_t                 step_i,
  input  logic [Lanes-1:0][7:0] bytes_i,
  output logic [SumBits-1:0]    values_o[Beat]
);
  logic more, continues_q;
  assign more = step_i.valid && !step_i.ends_tile;
  always_ff @(posedge clk_i) continues_q <= more;

  logic unused_inputs;
  assign unused_inputs = ^{rst_i, upload_i, upload_byte_i, start_i, pass_i, step_i, bytes_i, continues_q};

  // Two cycles after the last step: maxima, an index, products.
  logic [7:0] maxima[Beat], index_byte;

  if (HasMax) begin : gen_max
    bt_max #(.Lanes(Lanes), .Beat(Beat)) u_max (
      .clk_i, .first_i(!continues_q), .last_i(step_i.valid && step_i.ends_tile), .bytes_i,
      .beat_o(maxima)
    );
  end else begin : gen_no_max
    assign maxima = '{default: '0};
  end

  if (IndexBits > 0) begin : gen_arg_max
    bt_arg_max #(.IndexBits(IndexBits)) u_arg_max (
      .clk_i, .start_i, .first_i(!continues_q), .step_i, .byte_i(bytes_i[0]),
      .index_byte_o(index_byte)
    );
  end else begin : gen_no_arg_max
    assign index_byte = '0;
  end

  // Three cycles after it: the entry for a pair. Such tables are large, so only lane 0 has them.
  logic [7:0] pair;

  if (PairTables > 0) begin : gen_pairs
    logic [$clog2(PairTables)+15:0] address_q;
    always_ff @(posedge clk_i) begin
      address_q <= $bits(address_q)'({pass_i.table_page, address_q[7:0], bytes_i[0] ^ 8'h80});
    end
    bt_rom #(.Depth(PairTables << 16), .Writable(Writable), .Image({Images, "_p.mem"})) u_pairs (
      .clk_i, .rst_i, .upload_i(upload_i[1]), .upload_byte_i,
      .read_i(1'b1), .address_i(address_q), .word_o(pair)
    );
  end else begin : gen_no_pairs
    assign pair = '0;
  end

  unit_e unit;
  assign unit = unit_e'(pass_i.unit[$bits(unit_e)-1:0]);

  for (genvar n = 0; n < Beat; n++) begin : gen_lane
    logic signed [16:0]          product, early_q, late_q;
    logic signed [TableBits-1:0] table_sum;

    if (HasProduct) begin : gen_product
      logic signed [7:0] zero;
      logic signed [8:0] second_q, first_q;
      assign zero = more ? pass_i.fill[7:0] : pass_i.second_zero[7:0];
      always_ff @(posedge clk_i) begin
        second_q <= 9'(signed'(bytes_i[n])) - 9'(zero);
        first_q  <= second_q;
        product  <= 17'(first_q) * 17'(second_q);
      end
    end else begin : gen_no_product
      assign product = '0;
    end

    if (TablePages > 0) begin : gen_tables
      bt_table_sum #(
        .Pages(TablePages), .Width(TableBits), .Writable(Writable), .Image({Images, "_t.mem"})
      ) u_tables (
        .clk_i, .rst_i, .upload_i(upload_i[0]), .upload_byte_i,
        .page_i(pass_i.table_page[index_bits(TablePages)-1:0]), .more_i(more), .byte_i(bytes_i[n]),
        .sum_o(table_sum)
      );
    end else begin : gen_no_tables
      assign table_sum = '0;
    end

    always_ff @(posedge clk_i) begin
      case (unit)
        Max:     early_q <= 17'(signed'(maxima[n]));
        ArgMax:  early_q <= 17'(signed'(index_byte));
        Product: early_q <= product;
        default: early_q <= '0;
      endcase
      late_q      <= unit == Pair ? 17'(signed'(pair)) : early_q;
      values_o[n] <= unit == Table ? SumBits'(table_sum) : SumBits'(late_q);
    end
  end
endmodule
