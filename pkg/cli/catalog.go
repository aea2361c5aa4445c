package cli

import (
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/spf13/cobra"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

// openCatalog loads a saved catalogue, or the built-in one if dir is empty.
func openCatalog(dir string) (*catalog.Catalog, error) {
	if dir == "" {
		return catalog.BuiltIn(), nil
	}
	return catalog.Load(dir)
}

func newCatalogCommand() *cobra.Command {
	var region, profile string
	save := &cobra.Command{
		Use:   "save --region REGION DIR",
		Short: "Save a region's instance types and current prices from an AWS account",
		Long: `Save writes a folder for the --catalog flag. It uses the usual AWS credentials and needs
ec2:DescribeInstanceTypes, ec2:DescribeInstanceTypeOfferings, ec2:DescribeSpotPriceHistory,
ec2:DescribeSubnets, ec2:DescribeCapacityReservations and pricing:GetProducts.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			awsConfig, err := config.LoadDefaultConfig(cmd.Context(), config.WithRegion(region), config.WithSharedConfigProfile(profile))
			if err != nil {
				return fmt.Errorf("reading the AWS configuration: %w", err)
			}
			if awsConfig.Region == "" {
				return errors.New("no region is configured; pass one with --region")
			}
			c, err := catalog.Save(cmd.Context(), awsConfig, args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Saved %d instance types in %d zones of %s to %s.\n", len(c.Types), len(c.Zones), c.Region, args[0])
			return err
		},
	}
	save.Flags().StringVar(&region, "region", "", "the region (default: that of the AWS configuration)")
	save.Flags().StringVar(&profile, "profile", "", "the AWS profile")
	cmd := &cobra.Command{Use: "catalog", Short: "Work with catalogues of instance types and prices", Args: cobra.NoArgs}
	cmd.AddCommand(save)
	return cmd
}
